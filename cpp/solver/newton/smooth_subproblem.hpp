#pragma once

#include "linalg/lbfgs_memory.hpp"
#include "solver/newton/newton_subproblem.hpp"

namespace fastsgd {

// The most passes that factoring the whole Hessian may cost at the start. Dense features tend to be
// correlated, so that conjugate gradients need many passes.
inline double get_max_factorization_passes(bool is_sparse) { return is_sparse ? 4 : 30; }

// Directions with no proximal penalty: L-BFGS on top of a factored Hessian, or conjugate gradients where only
// part of the Hessian can be factored. The batch grows when the decrement falls below its own sampling noise,
// which is Big Batch's variance test in the Hessian's metric.
class SmoothSubproblem final : public NewtonSubproblem {
 public:
  explicit SmoothSubproblem(NewtonState& state);

  std::string name() const override { return uses_conjugate_gradient_ ? "newton_cg" : "big_batch_newton"; }
  bool should_grow_batch() const override;
  void start_batch(bool is_intermediate) override;
  void update_ridge(const Array& change) override;
  bool expects_certificate(double tol) override;
  PenaltyChange compute_direction(double tol, bool is_new_batch) override;
  double observe_step(const StepOutcome& outcome) override;
  void assess_convergence(const StepOutcome& outcome, double tol, IterationSummary& summary) override;
  bool try_recover_from_stall(const StepOutcome& outcome, int stalled_step_count) override;
  Certificate certify(double tol, bool is_final_iteration) override;

 private:
  bool has_full_hessian() const { return hessian_->structure().is_full(state_.layout); }
  bool bounds_gap() const { return hessian_->structure().bounds_gap(state_.layout); }
  bool prefers_class_blocks() const;
  double estimate_noise() const;
  SampleSize get_sample_size() const;
  double get_sample_row_count() const {
    return get_sample_size().get_row_count(hessian_->get_costs().cycles_per_row);
  }
  double estimate_rebuild_passes() const;
  bool should_rebuild(double target_decrement) const;
  void rebuild();
  bool upgrade_linear_solver(double max_passes);
  bool enlarge_sample(double factor);
  void solve_newton_system();
  void update_secant_pair(double step_size);
  void refine_least_squares(GlmEvaluator& model);
  bool expects_newton_gap(double tol);

  NewtonState& state_;
  std::unique_ptr<HessianFactorization> hessian_;
  LbfgsMemory memory_{20};
  bool uses_conjugate_gradient_ = false;

  double contraction_ = 1;         // of the decrement, over the last step
  double sample_factor_ = 1;       // by which the Hessian's sample has been enlarged after poor steps
  double gap_overestimation_ = 1;  // see HessianFactorization
  // Before the last step: the squared gradient in the preconditioner's metric, and whether the Hessian was at
  // that point.
  double preconditioned_gradient_ = 0;
  bool had_current_hessian_ = false;

  bool is_hessian_built_ = false;
  bool must_rebuild_ = false;
  int singular_rebuild_count_ = 0;  // in a row, whose matrix was singular along the gradient
  // Since the last rebuild.
  double decrease_since_rebuild_ = 0;
  int steps_since_rebuild_ = 0;
  int failed_certificate_count_ = 0;
};

}  // namespace fastsgd
