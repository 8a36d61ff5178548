#include "solver/stochastic/gradient_test.hpp"

namespace fastsgd {
namespace {

constexpr Index kInitialSampleSize = 32;

}  // namespace

GradientTest::GradientTest(CallbackObjective& objective, Vector start)
    : objective_(objective),
      start_(std::move(start)),
      initial_value_(objective.evaluate_sample(start_, kInitialSampleSize).value) {
  check_start(initial_value_);
}

void GradientTest::check_start(double value) {
  if (!std::isfinite(value))
    throw std::invalid_argument("fun returned a loss or a gradient that is not finite at x0");
}

// A small batch's noise would inflate the initial gradient norm, and thus the threshold.
double GradientTest::get_threshold(double tol) {
  for (Index size = 4 * kInitialSampleSize; !initial_norm_; size *= 4) {
    const Evaluation evaluation = objective_.evaluate_sample(start_, size);
    const double norm = evaluation.gradient.norm(), noise = std::sqrt(compute_squared_noise(evaluation));
    check_start(evaluation.value);
    if (noise <= 0.2 * norm || size > 10 * objective_.get_epoch_row_count())
      initial_norm_ = std::max(norm - 3 * noise, 0.4 * norm);
  }
  return tol * *initial_norm_;
}

bool GradientTest::is_satisfied(const IterationSummary& summary, double tol) {
  return tol > 0 &&
         std::hypot(summary.gradient_norm, summary.noise > 0 ? summary.noise : 0) <= get_threshold(tol);
}

Certificate GradientTest::certify(const Vector& x, Index size, double tol) {
  return certify(objective_.evaluate_sample(
                     x, objective_.is_infinite() ? std::max(size, kInitialSampleSize) : objective_.rows()),
                 tol);
}

Certificate GradientTest::certify(const Evaluation& evaluation, double tol) {
  const double norm_estimate =
      std::sqrt(evaluation.gradient.squaredNorm() + compute_squared_noise(evaluation));
  return {.objective = evaluation.value,
          .converged = std::isfinite(evaluation.value) && norm_estimate <= get_threshold(tol)};
}

}  // namespace fastsgd
