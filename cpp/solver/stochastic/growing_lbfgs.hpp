#pragma once

#include "linalg/lbfgs_memory.hpp"
#include "solver/stochastic/gradient_test.hpp"

namespace fastsgd {

// L-BFGS on batches that grow by the variance test. A batch is reused for a few steps, so each step costs one
// evaluation and yields a secant pair without sampling noise.
class GrowingLbfgs final : public Minimizer {
 public:
  // Given a `warm_start` near the minimum, it uses all rows from the first iteration.
  GrowingLbfgs(CallbackObjective& objective, Vector start, std::uint64_t seed,
               std::optional<Vector> warm_start = {});

  std::string name() const override { return "big_batch_lbfgs"; }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override { return x_; }
  Certificate certify(double tol, bool is_final_iteration) override;

 private:
  bool should_grow_batch() const;
  void draw_next_batch();
  void compute_direction();
  double take_step();

  CallbackObjective& objective_;
  GradientTest test_;
  Random random_;
  LbfgsMemory memory_;
  double scale_ = 1;  // of the initial inverse Hessian

  Vector x_;
  Vector last_valid_point_;  // the point at which the last batch began; its objective is finite
  Index initial_batch_size_;
  Vector direction_;
  Evaluation current_evaluation_;
  Evaluation trial_evaluation_;
  Index batch_size_ = 0;
  double initial_batch_value_ = 0;  // on this batch
  double squared_noise_ = 0;        // of this batch's initial gradient
  bool had_high_signal_to_noise_ = false;
  int steps_on_batch_ = 0;
  int stalled_step_count_ = 0;
};

}  // namespace fastsgd
