#pragma once

#include "solver/newton/newton_subproblem.hpp"
#include "solver/subproblem/column_lasso.hpp"

namespace fastsgd {

// Directions under a proximal penalty (Lee, Sun and Saunders 2014). Each solves a penalized quadratic on a
// working set: the nonzero features, and those that violate optimality the most. Its Hessian is a sampled
// matrix where that is cheap, and is otherwise applied through the rows.
class ProximalSubproblem final : public NewtonSubproblem {
 public:
  ProximalSubproblem(NewtonState& state, bool is_warm);

  std::string name() const override { return "proximal_newton"; }
  bool supports_partial_batch() const override { return prefers_matrix(state_.layout.feature_count + 1); }
  bool should_grow_batch() const override;
  void start_batch(bool is_intermediate) override;
  void update_ridge(const Array& change) override;
  PenaltyChange compute_direction(double tol, bool is_new_batch) override;
  double observe_step(const StepOutcome& outcome) override;
  bool is_continuation_finished() const override {
    return continuation_factor_ == 1 && state_.step_count > 0;
  }
  void assess_convergence(const StepOutcome& outcome, double tol, IterationSummary& summary) override;
  bool try_recover_from_stall(const StepOutcome& outcome, int stalled_step_count) override;
  Certificate certify(double tol, bool is_final_iteration) override;

 private:
  double get_strength(Index feature) const {
    return continuation_factor_ * penalty_.proximal().strengths()[feature];
  }
  bool is_zero(Index feature) const { return state_.layout.as_matrix(state_.x).row(feature).isZero(0); }
  std::vector<Index> choose_working_set(const Array& dual_norms) const;
  SampleSize get_sample_size(double block_size) const;
  bool prefers_matrix(Index feature_count) const;
  void build_matrix(const std::vector<Index>& features);
  void update_matrix(double step_size);
  // These three move `target` from x to the solution.
  void solve_with_matrix(const std::vector<Index>& features, const Array& dual_norms, Vector& target);
  void solve_with_columns(GlmEvaluator& model, const std::vector<Index>& features, double allowed_gap,
                          Vector& target);
  void solve_with_products(std::span<const Index> features, std::function<Vector(const Vector&)> multiply,
                           double relative_tolerance, int max_products, Vector& target);

  NewtonState& state_;
  const Penalty& penalty_;
  // Multiplies the proximal penalty. On wide data it decreases to 1 in stages: a small penalty at once would
  // admit more features than there are rows, and they leave slowly.
  double continuation_factor_ = 1;
  double previous_decrement_ = kInfinity;
  double required_accuracy_ = 0;  // of the next solve, for the certificate to pass
  int failed_certificate_count_ = 0;
  bool was_hessian_singular_ =
      false;  // the Newton gap failed on a singular Hessian, and will mostly do so again

  ColMajorMatrix matrix_;            // empty when it is due to be rebuilt
  bool had_current_matrix_ = false;  // before the last step
  double matrix_passes_ = 0;
  std::vector<Index> matrix_features_;
  std::vector<Index> matrix_indices_;  // in a point
  double sample_factor_ = 1;

  std::optional<ColumnLasso> column_lasso_;
  bool uses_exact_loss_ = false;      // the last solve did, instead of a quadratic model
  bool expects_certificate_ = false;  // and it expects the certificate to pass
  int poor_step_count_ = 0;           // on the true loss
};

}  // namespace fastsgd
