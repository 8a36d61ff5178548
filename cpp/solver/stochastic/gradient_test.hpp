#pragma once

#include "model/callback_objective.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// Big Batch's automatic stopping rule, for an objective with no gap bound:
// |g|^2 + noise^2 <= tol^2 |initial gradient|^2.
class GradientTest {
 public:
  // Throws if the objective is not finite at `start`.
  GradientTest(CallbackObjective& objective, Vector start);

  // Whether the iteration's batch satisfies the rule.
  bool is_satisfied(const IterationSummary& summary, double tol);
  // Tests `x` on all rows, or for an infinite dataset on a new sample of `size` rows.
  Certificate certify(const Vector& x, Index size, double tol);
  Certificate certify(const Evaluation& evaluation, double tol);

  double compute_squared_noise(const Evaluation& evaluation) const {
    return evaluation.variance * (1.0 / evaluation.batch.size() - 1.0 / objective_.rows());
  }
  const Vector& get_start() const { return start_; }
  // Throws unless `value`, the objective at the starting point, is finite.
  static void check_start(double value);
  double get_initial_value() const { return initial_value_; }

 private:
  double get_threshold(double tol);

  CallbackObjective& objective_;
  Vector start_;
  double initial_value_;
  std::optional<double> initial_norm_;
};

}  // namespace fastsgd
