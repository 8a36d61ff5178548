#pragma once

#include "oracle/local_oracle.hpp"
#include "solver/newton/newton_minimizer.hpp"

namespace fastsgd {

// The method of multipliers, for one output and a nonsmooth loss (Hestenes 1969; Rockafellar 1976). With a
// multiplier s for each row and a smoothing parameter mu, the loss of the residual r is replaced by max_a [a
// r - mu (a - s)^2 / 2] over its subgradients a. That is a Huber-like loss of r + mu s, minus a constant, and
// it lies below the true loss. So Newton's method can minimize it, and its certificate bounds the true
// minimum. Each round then updates the multipliers and decreases mu.
class AugmentedLagrangian final : public Minimizer {
 public:
  AugmentedLagrangian(GlmEvaluator& model, const Vector& start, bool is_warm, std::uint64_t seed);

  std::string name() const override { return "multipliers on " + newton_->name(); }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override { return newton_->point(); }
  // The initial smoothing moves the point away from the start.
  std::vector<Vector> get_fallback_points() const override { return {start_}; }
  Certificate certify(double tol, bool is_final_iteration) override;
  bool rescale_penalty_state(double ratio) override;

 private:
  double compute_true_value();
  double choose_smoothing_parameter() const;
  void start_round(double smoothing_parameter);
  double compute_smooth_tol(double gap);
  double estimate_allowed_gap(double tol) {
    return tol * criterion_.estimate_scale(Array::Constant(1, value_), tol);
  }

  GlmEvaluator& model_;
  LocalOracle oracle_{model_};
  ConvergenceCriterion criterion_{oracle_};
  Vector start_;
  MoreauSmoothing smoothing_;
  double barrier_factor_ = 0;  // the barrier divided by the smoothing gap; it increases after short steps
  double initial_parameter_;
  Array multipliers_;
  Array offsets_;  // the user's, plus smoothing_parameter * multiplier
  double constant_ = 0;
  std::unique_ptr<GlmEvaluator> smoothed_;
  std::optional<LocalOracle> smoothed_oracle_;
  std::optional<NewtonMinimizer> newton_;

  double value_ = kNaN;
  double smoothing_gap_ = kInfinity;       // how far the smooth loss lies below the true one
  double last_smoothing_gap_ = kInfinity;  // at the end of the previous round
  bool is_round_finished_ = false;
  int round_count_ = 0;
  int steps_in_round_ = 0;
  double round_off_ = 0;     // in F
  bool has_failed_ = false;  // whether Newton's method failed in the last step
  int failed_round_count_ = 0;
  int round_off_round_count_ = 0;  // rounds that ended with a smoothing gap within round-off
};

}  // namespace fastsgd
