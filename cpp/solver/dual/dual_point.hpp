#pragma once

#include "certificate/dual_variables.hpp"
#include "solver/dual/thread_coefficients.hpp"

namespace fastsgd {

// The state of dual ascent under an L2 penalty: an affine minorant of each row's loss, and w = -(their mean
// gradient) / alpha. Where the penalty differs between columns, alpha is the first column's, and every
// product and norm is in Penalty::get_dual_metric().
//
// The intercept is a column with a proximal penalty, whose center tracks it. Threads work on copies of w that
// are merged after each round, and scale their subproblems to allow for each other's updates (Ma et al.
// 2015).
class DualPoint {
 public:
  explicit DualPoint(GlmEvaluator& model);

  // Each row is measured before its step. Sums include the rows' weights.
  struct RoundStatistics {
    void operator+=(const RoundStatistics& other);

    double gap = 0;                 // between the losses and their minorants
    double improvement = 0;         // of the dual objective
    double squared_violations = 0;  // unweighted
    double updated_row_count = 0;
  };
  // Takes an exact step on each row, in this order. A row may repeat only if `task_count` is 1.
  RoundStatistics run_round(std::span<const Index> rows, int task_count);
  // Each step adds this fraction of the row's last one. The limit is reduced whenever the dual decreases.
  void set_momentum(double momentum) { momentum_ = std::clamp(momentum, 0.0, max_momentum_); }
  double momentum() const { return momentum_; }
  // Multiplies alpha.
  void rescale(double ratio);

  int get_thread_count() const { return coefficients_.get_thread_count(); }
  // The dual objective with the intercept fixed at its proximal center.
  double compute_lower_bound() const;
  const Vector& get_primal_point() const;
  // `predictors` are those of primal().
  GapBounds compute_bounds(const LinearPredictors& predictors) {
    return dual_variables_.compute_bounds(get_primal_point(), predictors, round_off_bound_);
  }
  // The squared norm of the row's last step, in w and the intercept's column.
  double compute_squared_step(Index row);
  DualVariables& dual_variables() { return dual_variables_; }
  // At the row's last step: see Loss::dual_step.
  double get_violation(Index row) const { return violations_[row]; }

 private:
  struct TaskResult {  // of one thread in a round
    RoundStatistics statistics;
    double constant_change = 0;  // of the minorants at predictor 0
    Array derivative_change;
    double max_step = 0;  // of w
    double squared_norm_change = 0;
  };

  DualPoint(GlmEvaluator& model, const Array& metric);
  double compute_intercept_step_size() const;
  template <int Outputs>
  TaskResult step_rows(const Batch& batch, int task_index, int task_count);

  GlmEvaluator& model_;
  double alpha_;
  double typical_squared_norm_;
  double intercept_step_size_;  // the squared value of the intercept's column, over alpha
  double subproblem_scaling_ = 1;
  double momentum_ = 0;
  double max_momentum_ = 0.7;

  DualVariables dual_variables_;
  std::vector<double> violations_;
  ThreadCoefficients coefficients_;
  Array prox_center_;
  Array derivative_sum_;
  double squared_norm_ = 0;  // of w
  double round_off_bound_ =
      0;  // a bound on the round-off between w and the value that the dual variables imply
  double constant_sum_ = 0;
  mutable Vector x_;
  mutable bool x_is_current_ = false;
};

}  // namespace fastsgd
