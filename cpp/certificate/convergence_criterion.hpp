#pragma once

#include "model/certificate.hpp"
#include "model/loss_oracle.hpp"

namespace fastsgd {

// The test F - F* <= tol * max(F*, tol * F0), for each independent problem. It sets `converged` for every
// linear model.
class ConvergenceCriterion {
 public:
  explicit ConvergenceCriterion(LossOracle& oracle) : oracle_(oracle) {}

  // `values` are the problems' F, and `gaps` are upper bounds on F - F*.
  bool is_within_tolerance(const Array& values, const Array& gaps, double tol);
  Certificate make_certificate(const Array& values, const Array& gaps, double tol);

  // About max(F*, tol * F0), summed over the problems: what a minimizer compares its own estimate of the gap
  // with.
  double estimate_scale(const Array& values, double tol) {
    return values.max(tol * get_null_objective_estimate()).sum();
  }
  // An estimate of F0, the objective with zero coefficients and the best intercept.
  const Array& get_null_objective_estimate();

 private:
  Array compute_min_scales(const Array& null_values, double tol);
  double compute_constant_target_error(double null_value);

  LossOracle& oracle_;
  Array null_objective_estimate_;  // each is empty until it is needed
  Array null_objective_lower_bound_;
  std::optional<double> constant_target_error_;
};

}  // namespace fastsgd
