#pragma once

#include "loss/dual_change.hpp"
#include "loss/dual_step.hpp"

namespace fastsgd {

// Applies a formula to each output independently: regression, two classes, or one-vs-rest.
template <class Formula>
class SeparableLoss final : public Loss {
 public:
  using Pack = simd::Pack;
  static constexpr int kLanes = simd::kLanes;

  SeparableLoss(Formula formula, Index classes, Index outputs, Index first_class)
      : Loss(get_traits(classes)),
        formula_(formula),
        classes_(classes),
        outputs_(outputs),
        first_class_(first_class) {}

  Index outputs() const override { return outputs_; }
  std::unique_ptr<Loss> select_outputs(Index first, Index count) const override {
    return std::make_unique<SeparableLoss>(formula_, classes_, count, first_class_ + first);
  }
  double smoothness(double max_target) const override { return formula_.smoothness(max_target); }

  void compute_row_derivatives(double target, const double* predictors, double* derivatives) const override {
    for (Index k = 0; k < outputs_; ++k) {
      derivatives[k] = formula_(encode_target(target, k), predictors[k]).derivative;
    }
  }

  RowLoss evaluate_row(double target, double predictor) const override {
    const formula::Derivatives<double> evaluation = formula_(encode_target(target, 0), predictor);
    return {evaluation.value, evaluation.derivative};
  }

  void evaluate(const LossRows& rows, double* values, double* derivatives) const override {
    for (Index k = 0; k < outputs(); ++k) {
      Pack total{};
      for_each_pack(rows, k, [&](Index i, Pack weight, const formula::Derivatives<Pack>& evaluation) {
        total += weight > 0.0 ? weight * evaluation.value : Pack{};
        simd::store(derivatives + k * kBlockRows + i, weight > 0.0 ? weight * evaluation.derivative : Pack{});
      });
      values[k] += simd::sum(total);
    }
  }

  // Takes a convex combination of each tangent with one at a predictor of sufficiently smaller derivative, or
  // else with the zero function.
  double bound_scaling_gap(const LossRows& rows, double shrinkage) const override {
    if (outputs_ > 1 || Formula::kTraits.is_nonsmooth || rows.scale) return kInfinity;
    Pack total{};
    for (Index i = 0; i < rows.count; i += kLanes) {
      const Pack y = make_target_loader(0)(rows.target + i), z = simd::load(rows.predictor + i),
                 weight = simd::load(rows.weight + i);
      const formula::Derivatives<Pack> current = formula_(y, z);
      const Pack change = -1.5 * shrinkage * current.derivative / current.curvature;
      const formula::Derivatives<Pack> trial = formula_(y, z + change);
      const Pack mixing_weight = shrinkage * current.derivative / (current.derivative - trial.derivative),
                 scaled_gap = shrinkage * current.value;
      const Pack mixed_gap = mixing_weight * (trial.derivative - current.derivative) *
                             change;  // by convexity, at least the combination's gap
      total += weight > 0.0 ? weight * (mixing_weight > 0.0 && mixing_weight <= 1.0 && mixed_gap < scaled_gap
                                            ? mixed_gap
                                            : scaled_gap)
                            : Pack{};
    }
    return simd::sum(total);
  }

  void bound_dual_change(const LossRows& rows, std::span<const Term> terms, const double* changes,
                         double* gaps, double* fractions) const override {
    for (size_t t = 0; t < terms.size(); ++t) {
      const auto targets = make_target_loader(terms[t].output);
      const double* const predictors = rows.predictor + terms[t].output * rows.stride;
      for (Index i = 0, index = t * kBlockRows; i < rows.count; i += kLanes, index += kLanes) {
        const Pack scale = rows.scale ? simd::load(rows.scale + i) : simd::broadcast(1);
        formula::bound_dual_change(formula_, targets(rows.target + i), scale * simd::load(predictors + i),
                                   simd::load(changes + index) / scale, gaps + index, fractions + index);
      }
    }
  }

  void compute_curvatures(const LossRows& rows, std::span<const Term> terms, double curvature_floor,
                          double* out) const override {
    for (const Term& term : terms) {
      for_each_curvature(rows, term.output, curvature_floor,
                         [&](Index i, Pack, Pack curvature) { simd::store(out + i, curvature); });
      out += kBlockRows;
    }
  }

  void apply_hessian(const LossRows& rows, double curvature_floor, double* u) const override {
    for (Index k = 0; k < outputs(); ++k, u += kBlockRows) {
      for_each_curvature(rows, k, curvature_floor, [&](Index i, Pack weight, Pack curvature) {
        simd::store(u + i, weight * curvature * simd::load(u + i));
      });
    }
  }

  void split_hessian(const LossRows& rows, double curvature_floor, double* row_diagonal,
                     double*) const override {
    for (Index k = 0; k < outputs_; ++k) std::fill_n(row_diagonal + k * kBlockRows, rows.count, 1.0);
    apply_hessian(rows, curvature_floor, row_diagonal);
  }

  double dual_step(double target, const double* z, double prox_step_size, double* derivatives,
                   double* constants, double*) const override {
    double violation = -kInfinity;
    Index k = 0;
    if constexpr (Formula::kTraits.has_unattained_infimum) {  // no linear piece, and so no breakpoint
      for (; k + kLanes <= outputs_; k += kLanes) {
        Pack y, derivative = simd::load(derivatives + k), constant = simd::load(constants + k);
        for (int lane = 0; lane < kLanes; ++lane) y[lane] = encode_target(target, k + lane);
        const Pack violations =
            formula::dual_step(formula_, y, simd::load(z + k), prox_step_size, derivative, constant);
        simd::store(derivatives + k, derivative);
        simd::store(constants + k, constant);
        for (int lane = 0; lane < kLanes; ++lane) violation = std::max(violation, violations[lane]);
      }
    }
    for (; k < outputs_; ++k) {
      violation = std::max(violation, formula::dual_step(formula_, encode_target(target, k), z[k],
                                                         prox_step_size, derivatives[k], constants[k]));
    }
    return violation;
  }

  std::unique_ptr<Loss> make_smoothed(const MoreauSmoothing* smoothing) const override {
    if constexpr (Formula::kTraits.is_nonsmooth) {
      return std::make_unique<SeparableLoss<formula::Smoothed<Formula>>>(
          formula::Smoothed(formula_, smoothing), classes_, outputs_, first_class_);
    }
    return nullptr;
  }

  void evaluate_recession_function(const LossRows& rows, double* out) const override {
    for (Index k = 0; k < outputs(); ++k) {
      for (Index i = 0; i < rows.count; ++i) {
        const double change = rows.predictor[k * rows.stride + i], y = rows.target[i];
        // The loss decreases indefinitely as a margin grows, or as a log link's mean approaches a target of
        // 0.
        out[k * kBlockRows + i] = classes_ > 0 ? (y == positive_class(k) ? -change : change)
                                  : y == 0     ? change
                                               : std::abs(change);
      }
    }
  }

  Vector compute_null_predictors(const Vector& mean) const override {
    const Vector targets =
        classes_ == 0 ? mean : Vector(2 * mean.segment(first_class_, outputs_).array() - 1);
    return targets.unaryExpr([](double target) { return Formula::link(target); });
  }

 private:
  // A regression loss fits classes as targets of -1 and 1, which must not be shifted.
  static LossTraits get_traits(Index classes) {
    LossTraits traits = Formula::kTraits;
    traits.is_translation_invariant &= classes == 0;
    return traits;
  }

  double encode_target(double target, Index output) const {
    return classes_ == 0 ? target : 2.0 * (target == positive_class(output)) - 1;
  }
  double positive_class(Index output) const { return static_cast<double>(first_class_ + output); }

  auto make_target_loader(Index output) const {
    return [labels = classes_ > 0, positive = positive_class(output)](const double* targets) {
      const Pack y = simd::load(targets);
      return !labels ? y : y == positive ? simd::broadcast(1) : simd::broadcast(-1);
    };
  }

  [[gnu::noinline]] formula::Derivatives<Pack> evaluate_scaled(const LossRows& rows, Index output,
                                                               Index i) const {
    const Pack scale = simd::load(rows.scale + i), z = simd::load(rows.predictor + output * rows.stride + i);
    const formula::Derivatives<Pack> evaluation =
        formula_(make_target_loader(output)(rows.target + i), scale * z);
    return {evaluation.value, scale * evaluation.derivative, scale * scale * evaluation.curvature};
  }

  template <class Visit>
  [[gnu::flatten]] void for_each_pack(const LossRows rows, Index output, Visit&& visit) const {
    const Formula formula = formula_;
    const auto targets = make_target_loader(output);
    if (Formula::kTraits.has_unattained_infimum && rows.scale) [[unlikely]] {
      for (Index i = 0; i < rows.count; i += kLanes)
        visit(i, simd::load(rows.weight + i), evaluate_scaled(rows, output, i));
      return;
    }
    for (Index i = 0; i < rows.count; i += kLanes) {
      const Pack y = targets(rows.target + i);
      visit(i, simd::load(rows.weight + i),
            formula(y, simd::load(rows.predictor + output * rows.stride + i)));
    }
  }

  template <class Visit>
  void for_each_curvature(const LossRows& rows, Index output, double curvature_floor, Visit&& visit) const {
    if (curvature_floor == 0) {  // a separate loop, so that the value is not computed
      return for_each_pack(rows, output,
                           [&](Index i, Pack weight, const formula::Derivatives<Pack>& evaluation) {
                             visit(i, weight, weight > 0.0 ? evaluation.curvature : Pack{});
                           });
    }
    for_each_pack(rows, output, [&](Index i, Pack weight, const formula::Derivatives<Pack>& evaluation) {
      const Pack min_curvature =
          evaluation.value > 1e-24 * evaluation.curvature
              ? 0.5 * curvature_floor * evaluation.derivative * (evaluation.derivative / evaluation.value)
              : Pack{};
      visit(i, weight, weight > 0.0 ? simd::max(min_curvature, evaluation.curvature) : Pack{});
    });
  }

  Formula formula_;
  Index classes_;
  Index outputs_;
  Index first_class_;  // the positive class of the first output
};

template <class Formula>
std::unique_ptr<Loss> make_separable(const LossOptions& options) {
  const Index classes = options.classes;
  return std::make_unique<SeparableLoss<Formula>>(Formula(options), classes, classes > 2 ? classes : 1,
                                                  classes == 2);
}

template <class Formula>
RegisteredLoss describe_formula(std::string name) {
  return {std::move(name), Formula::kTraits, make_separable<Formula>};
}

// Makes the formula available to every solver, and to Python as loss=name.
template <class Formula>
bool register_formula(std::string name) {
  return register_loss(describe_formula<Formula>(std::move(name)));
}

}  // namespace fastsgd
