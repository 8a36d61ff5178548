#pragma once

#include "linalg/parameter_layout.hpp"

namespace fastsgd {

// What a duality gap needs of the penalty, given the loss's gradient u.
struct DualScaling {
  double factor = 1;     // the largest, up to 1, for which factor * u is within the dual norm's ball
  double conjugate = 0;  // of the whole penalty at -u; infinite outside that ball where there is no L2 term
  double product = 0;    // u . x
};

// sum_j strengths[j] norm(w_j), where w_j is the part of row j of a point that belongs to one independent
// problem. NormPenalty implements it for any norm.
class ProximalPenalty {
 public:
  virtual ~ProximalPenalty() = default;

  // The intercept's is 0.
  const Array& strengths() const { return strengths_; }
  void rescale(double ratio) { strengths_ *= ratio; }
  // Whether the norm is L1, for which there are faster solvers.
  bool is_l1() const { return norm_name_ == "l1"; }
  const std::string& get_norm_name() const { return norm_name_; }

  // For each independent problem.
  virtual Array evaluate(const Vector& x) const = 0;
  // The value at `to` less that at `from`, which differ only in `features`. It does not cancel as a
  // difference of sums would.
  virtual double compute_change(const Vector& from, const Vector& to,
                                std::span<const Index> features) const = 0;
  // Feature j takes the step size step * step_factors[j]. Empty factors are all 1.
  virtual void apply_prox(Vector& x, double step, const Array& step_factors) const = 0;
  // Of this penalty plus a smooth function with this gradient.
  virtual Vector compute_min_norm_subgradient(const Vector& x, const Vector& gradient) const = 0;
  // For each feature, the largest among its problems. A feature at 0 violates optimality if this exceeds its
  // strength.
  virtual Array compute_dual_norms(const Vector& gradient) const = 0;
  // `gradient` includes that of the L2 penalty, whose strengths are `l2`.
  virtual DualScaling compute_dual_scaling(const Vector& x, const Vector& gradient,
                                           const Array& l2) const = 0;

 protected:
  ProximalPenalty(std::string norm_name, const ParameterLayout& layout, Array strengths)
      : norm_name_(std::move(norm_name)), layout_(layout), strengths_(std::move(strengths)) {}

  std::string norm_name_;
  ParameterLayout layout_;
  Array strengths_;
};

using ProximalPenaltyFactory = std::unique_ptr<ProximalPenalty> (*)(const std::string&,
                                                                    const ParameterLayout&, Array strengths);
bool register_proximal_penalty(const std::string& norm_name, ProximalPenaltyFactory factory);
std::unique_ptr<ProximalPenalty> make_proximal_penalty(const std::string& norm_name,
                                                       const ParameterLayout& layout, Array strengths);

}  // namespace fastsgd
