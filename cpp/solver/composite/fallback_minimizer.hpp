#pragma once

#include "solver/minimizer.hpp"

namespace fastsgd {

// Runs a fast minimizer, and falls back to a more robust one from its last point.
class FallbackMinimizer final : public Minimizer {
 public:
  using FallbackFactory = std::function<std::unique_ptr<Minimizer>(Vector start)>;
  using Condition = std::function<bool(const IterationRequest&, const IterationSummary&)>;
  static bool has_failed(const IterationSummary& summary) {
    return !summary.failure.empty() || summary.diverged;
  }
  static bool needs_fallback(const IterationRequest&, const IterationSummary& summary) {
    return summary.requests_fallback || has_failed(summary);
  }

  FallbackMinimizer(std::unique_ptr<Minimizer> first, FallbackFactory make_fallback,
                    Condition should_switch = needs_fallback)
      : minimizer_(std::move(first)),
        make_fallback_(std::move(make_fallback)),
        should_switch_(should_switch),
        initial_condition_(std::move(should_switch)) {}

  std::string name() const override { return name_prefix_ + minimizer_->name(); }
  const Vector& point() const override { return minimizer_->point(); }
  std::vector<Vector> get_fallback_points() const override {
    std::vector<Vector> points = minimizer_->get_fallback_points();
    if (switch_point_.size() > 0) points.push_back(switch_point_);
    return points;
  }
  Certificate certify(double tol, bool is_final_iteration) override {
    return minimizer_->certify(tol, is_final_iteration);
  }

  bool rescale_penalty_state(double ratio) override {
    should_switch_ = initial_condition_;
    is_switching_ = false;
    return minimizer_->rescale_penalty_state(ratio);
  }

  IterationSummary run_iteration(const IterationRequest& request) override {
    if (std::exchange(is_switching_, false)) {
      switch_point_ = minimizer_->point();
      // A timeout in the fallback's constructor must leave minimizer_ valid.
      name_prefix_ =
          std::exchange(minimizer_, std::exchange(make_fallback_, nullptr)(switch_point_))->name() +
          ", then ";
    }
    IterationSummary summary = minimizer_->run_iteration(request);
    is_switching_ = make_fallback_ && should_switch_(request, summary);
    if (is_switching_) {
      summary.failure.clear();
      summary.requests_fallback = summary.diverged = summary.at_round_off = false;
    }
    return summary;
  }

 private:
  std::unique_ptr<Minimizer> minimizer_;
  FallbackFactory make_fallback_;
  Condition should_switch_;  // it may count the steps at one alpha
  Condition initial_condition_;
  std::string name_prefix_;
  Vector switch_point_;  // the fallback may be unable to start from it
  bool is_switching_ = false;
};

}  // namespace fastsgd
