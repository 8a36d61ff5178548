#include "certificate/convergence_criterion.hpp"

namespace fastsgd {

const Array& ConvergenceCriterion::get_null_objective_estimate() {
  if (null_objective_estimate_.size() == 0) null_objective_estimate_ = oracle_.estimate_null_objective();
  return null_objective_estimate_;
}

// How much the rounding of the null model's intercept changes F, or 0 if that is clearly below `null_value`.
double ConvergenceCriterion::compute_constant_target_error(double null_value) {
  const LossTraits& traits = oracle_.problem().loss().traits();
  if (!traits.is_translation_invariant && !traits.has_log_link()) return 0;
  Vector point = oracle_.get_null_point();
  const double error = 0x1p-50 * (std::abs(point.tail(1)[0]) + traits.has_log_link());
  if (null_value > (traits.is_nonsmooth ? error : oracle_.get_loss_smoothness() * error * error)) return 0;
  const double value = oracle_.compute_values(point).sum();
  point.tail(1)[0] += error;
  return std::abs(oracle_.compute_values(point).sum() - value);
}

// tol * F0. Where y is constant, F0 is 0 or round-off, and the round-off of the null model's F is the
// tolerance.
Array ConvergenceCriterion::compute_min_scales(const Array& null_values, double tol) {
  if (!constant_target_error_) constant_target_error_ = compute_constant_target_error(null_values[0]);
  const double error = *constant_target_error_;
  return (null_values <= (error > 0 ? error : -1)).select(error / tol, tol * null_values);
}

bool ConvergenceCriterion::is_within_tolerance(const Array& values, const Array& gaps, double tol) {
  const auto is_relative = gaps <= tol * (values - gaps);
  if (is_relative.all()) return true;
  if (!(is_relative || gaps <= 4 * tol * compute_min_scales(get_null_objective_estimate(), tol)).all())
    return false;
  if (null_objective_lower_bound_.size() == 0) null_objective_lower_bound_ = oracle_.bound_null_objective();
  return (is_relative || gaps <= tol * compute_min_scales(null_objective_lower_bound_, tol)).all();
}

Certificate ConvergenceCriterion::make_certificate(const Array& values, const Array& gaps, double tol) {
  const bool has_converged = is_within_tolerance(values, gaps, tol);
  return fastsgd::make_certificate(values, gaps, has_converged,
                                   null_objective_lower_bound_.size() > 0
                                       ? compute_min_scales(null_objective_lower_bound_, tol)
                                       : Array(0 * values));
}

}  // namespace fastsgd
