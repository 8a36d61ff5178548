#pragma once

#include "solver/minimizer.hpp"
#include "solver/stochastic/components.hpp"

namespace fastsgd {

struct NamedComponent {
  std::string name;
  Options options;
};

struct Composition {
  std::string name;
  NamedComponent batch;
  NamedComponent sampling;
  NamedComponent direction;
  std::function<std::unique_ptr<StepRule>(State&)> make_step;
  bool average;
};

// Combines a batch rule, a sampler, a direction and a step rule, each as published. The meaning of
// `converged` depends on the objective.
class ComposedMinimizer : public Minimizer {
 public:
  std::string name() const override { return name_; }
  bool is_nonmonotone() const override { return true; }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override { return is_averaged() ? average_ : state_.x; }

 protected:
  ComposedMinimizer(Objective& objective, Vector start, const Composition& composition, std::uint64_t seed);

  virtual IterationSummary take_step(const IterationRequest& request);
  // May replace the epoch's score, by default `mean_objective`, and request a certificate. Returns the
  // minimum decrease of the score that counts as progress.
  virtual double evaluate_epoch(double mean_objective, double tol, IterationSummary& summary) = 0;
  // Grows a batch from `current_size` rows to `size`, and returns the added rows.
  Batch draw_batch(Index current_size, Index size);
  bool is_averaged() const { return sum_.size() > 0; }

  State state_;
  std::unique_ptr<StepRule> step_rule_;
  Vector sum_;
  double last_score_ = kInfinity;

 private:
  void evaluate_batch();
  void end_epoch(double tol, IterationSummary& summary);

  std::string name_;
  std::vector<Index> rows_;
  Evaluation next_evaluation_;  // on the same batch after the step
  Vector next_point_;           // the point of next_evaluation_ if that covers all rows; otherwise empty
  Vector average_;

  double rows_drawn_ = 0;
  double epoch_row_count_ = 0;
  double epoch_objective_sum_ = 0;  // of batch objectives, weighted by rows
  double best_score_ = kInfinity;
  double best_epoch_ = 0;
};

}  // namespace fastsgd
