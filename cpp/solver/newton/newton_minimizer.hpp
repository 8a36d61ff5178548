#pragma once

#include "solver/newton/newton_subproblem.hpp"

namespace fastsgd {

// Big Batch (De et al. 2017) with Newton-type steps, for any smooth loss, penalty and oracle. It owns the
// batch schedule, the line search and the detection of stalls. A NewtonSubproblem supplies the directions.
class NewtonMinimizer final : public Minimizer {
 public:
  // A warm start is already near the minimum.
  NewtonMinimizer(LossOracle& oracle, Vector start, bool is_warm, std::uint64_t seed);

  std::string name() const override { return subproblem_->name(); }
  const Vector& point() const override { return state_.x; }
  IterationSummary run_iteration(const IterationRequest& request) override;
  Certificate certify(double tol, bool is_final_iteration) override;
  bool rescale_penalty_state(double ratio) override;

  const NewtonState& state() const { return state_; }
  // Whether it has reached all the rows and the true penalty.
  bool is_solving_full_problem() const {
    return state_.current.batch.is_full() && subproblem_->is_continuation_finished();
  }
  // Continues on an objective that has changed.
  void restart() { start_batch(state_.current.batch.size()); }

 private:
  Index choose_first_batch_size() const;
  void start_batch(Index size);
  void backtrack_toward_null_model(double previous_value);
  double search_line(const PenaltyChange& penalty_change, double curvature_floor);
  double take_step(const PenaltyChange& penalty_change);
  IterationSummary summarize(double step_size) const;

  NewtonState state_;
  std::unique_ptr<NewtonSubproblem> subproblem_;
  Vector separating_direction_;  // empty unless one has been found
  Index first_batch_size_;
};

}  // namespace fastsgd
