#pragma once

#include "penalty/proximal_penalty.hpp"
#include "penalty/quadratic_penalty.hpp"

namespace fastsgd {

// The penalty on feature j is alpha * factors[j] * (l1_ratio * norm(v) + (1 - l1_ratio) * |v|^2 / 2), at v =
// scales[j] * w_j.
struct PenaltyOptions {
  std::string norm_name;
  double alpha;
  double l1_ratio;
  std::span<const double> factors = {};  // an empty span is all ones
  std::span<const double> scales = {};
};

// The sum of a quadratic penalty, which the solvers treat as part of the smooth objective, and a proximal
// one.
class Penalty {
 public:
  Penalty(const ParameterLayout& layout, const PenaltyOptions& options);
  // The same strengths in another layout with the same features.
  Penalty(const ParameterLayout& layout, const Penalty& other);

  const ParameterLayout& layout() const { return layout_; }
  const QuadraticPenalty& quadratic() const { return quadratic_; }
  const ProximalPenalty& proximal() const { return *proximal_; }
  bool has_proximal_term() const { return has_proximal_term_; }
  // Whether every feature has the same strengths.
  bool is_uniform() const { return is_uniform_; }
  bool has_unpenalized_features() const { return has_unpenalized_features_; }
  // For each row of a point.
  auto is_unpenalized() const { return proximal_->strengths() + quadratic_.strengths() == 0; }

  // For each independent problem.
  Array evaluate(const Vector& x) const;
  // `gradient` is that of the smooth objective.
  Vector compute_min_norm_subgradient(const Vector& x, const Vector& gradient) const {
    return has_proximal_term_ ? proximal_->compute_min_norm_subgradient(x, gradient) : gradient;
  }
  // In this metric on the rows of X, every feature has the L2 strength of the first. Empty if it is all ones.
  Array get_dual_metric() const;
  // Multiplies alpha by a positive number.
  void rescale(double ratio);

 private:
  ParameterLayout layout_;
  QuadraticPenalty quadratic_;
  std::unique_ptr<ProximalPenalty> proximal_;
  bool has_proximal_term_;
  bool is_uniform_;
  bool has_unpenalized_features_;
};

}  // namespace fastsgd
