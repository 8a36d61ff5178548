#pragma once

#include "penalty/proximal_penalty.hpp"

namespace fastsgd {

// A ProximalPenalty from a norm of one group of coefficients, which arrives as an Eigen array. Norm has:
//
//   kIsSeparable                       whether it is a sum over coordinates, so that each is a group
//   evaluate(w), evaluate_dual(g)      the norm and its dual norm
//   apply_prox(w, threshold)           in place
//   add_subgradient(w, strength, g)    adds the subgradient of strength * norm at w that makes g shortest
template <class Norm>
class NormPenalty final : public ProximalPenalty {
 public:
  NormPenalty(const std::string& name, const ParameterLayout& layout, Array strengths)
      : ProximalPenalty(name, layout, std::move(strengths)) {}

  Array evaluate(const Vector& x) const override {
    if (layout_.problem_count > 1) {
      Array values = Array::Zero(layout_.problem_count);
      for_each_group([&](Index j, Index index) {
        values[index % values.size()] += strengths_[j] * Norm::evaluate(get_group(x, index));
      });
      return values;
    }
    double total = 0;
    for_each_group(
        [&](Index j, Index index) { total += strengths_[j] * Norm::evaluate(get_group(x, index)); });
    return Array::Constant(1, total);
  }

  double compute_change(const Vector& from, const Vector& to,
                        std::span<const Index> features) const override {
    double change = 0;
    for (const Index j : features) {
      for_each_group_of(j, [&](Index, Index index) {
        change +=
            strengths_[j] * (Norm::evaluate(get_group(to, index)) - Norm::evaluate(get_group(from, index)));
      });
    }
    return change;
  }

  void apply_prox(Vector& x, double step, const Array& step_factors) const override {
    const double* const factors = step_factors.size() > 0 ? step_factors.data() : nullptr;
    for_each_group([&](Index j, Index index) {
      Norm::apply_prox(get_group(x, index), step * strengths_[j] * (factors ? factors[j] : 1));
    });
  }

  Vector compute_min_norm_subgradient(const Vector& x, const Vector& gradient) const override {
    Vector subgradient = gradient;
    for_each_group([&](Index j, Index index) {
      Norm::add_subgradient(get_group(x, index), strengths_[j], get_group(subgradient, index));
    });
    return subgradient;
  }

  Array compute_dual_norms(const Vector& gradient) const override {
    Array norms = Array::Zero(strengths_.size());
    for_each_group([&](Index j, Index index) {
      norms[j] = std::max(norms[j], Norm::evaluate_dual(get_group(gradient, index)));
    });
    return norms;
  }

  DualScaling compute_dual_scaling(const Vector& x, const Vector& gradient, const Array& l2) const override {
    DualScaling scaling;
    Group loss_gradient = Group::Zero(get_group_size());
    for_each_group([&](Index j, Index index) {
      const double strength = strengths_[j];
      const auto w = get_group(x, index), g = get_group(gradient, index);
      // On wide data, most groups end here.
      if (!(strength > 0) || ((w == 0).all() && Norm::evaluate_dual(g) <= strength)) return;
      loss_gradient = g - l2[j] * w;
      scaling.product += (loss_gradient * w).sum();
      const double dual_norm = Norm::evaluate_dual(loss_gradient);
      if (dual_norm * scaling.factor > strength) scaling.factor = strength / dual_norm;
      if (dual_norm <= strength) return;
      Norm::apply_prox(Eigen::Map<Group>(loss_gradient.data(), get_group_size()), strength);
      scaling.conjugate += l2[j] > 0 ? 0.5 * loss_gradient.square().sum() / l2[j] : kInfinity;
    });
    return scaling;
  }

 private:
  using Group = Eigen::Array<double, Norm::kIsSeparable ? 1 : Eigen::Dynamic, 1>;

  Index get_group_size() const {
    return Norm::kIsSeparable ? 1 : layout_.output_count / layout_.problem_count;
  }
  Eigen::Map<Group> get_group(Vector& v, Index index) const { return {v.data() + index, get_group_size()}; }
  Eigen::Map<const Group> get_group(const Vector& v, Index index) const {
    return {v.data() + index, get_group_size()};
  }

  // These call visit(feature, index of the group's first coordinate in a point).
  template <class Visit>
  void for_each_group_of(Index j, Visit&& visit) const {
    for (Index k = 0; k < layout_.output_count; k += get_group_size()) visit(j, j * layout_.output_count + k);
  }
  template <class Visit>
  void for_each_group(Visit&& visit) const {
    const Index feature_count = layout_.feature_count;
    if (layout_.output_count == 1) {  // a single loop, which vectorizes
      for (Index j = 0; j < feature_count; ++j) visit(j, j);
    } else {
      for (Index j = 0; j < feature_count; ++j) for_each_group_of(j, visit);
    }
  }
};

template <class Norm>
bool register_norm(const std::string& name) {
  return register_proximal_penalty(name,
                                   [](const std::string& own_name, const ParameterLayout& layout,
                                      Array strengths) -> std::unique_ptr<ProximalPenalty> {
                                     return std::make_unique<NormPenalty<Norm>>(own_name, layout,
                                                                                std::move(strengths));
                                   });
}

}  // namespace fastsgd
