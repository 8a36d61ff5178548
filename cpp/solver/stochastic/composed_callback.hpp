#pragma once

#include "solver/stochastic/composed.hpp"
#include "solver/stochastic/gradient_test.hpp"

namespace fastsgd {

// A composed minimizer for a CallbackObjective, where `converged` is the result of GradientTest.
class ComposedCallback final : public ComposedMinimizer {
 public:
  ComposedCallback(CallbackObjective& objective, const Vector& start, const Composition& composition,
                   std::uint64_t seed)
      : ComposedMinimizer(objective, start, composition, seed), test_(objective, start) {}

  Certificate certify(double tol, bool) override { return test_.certify(point(), state_.batch_size, tol); }
  std::vector<Vector> get_fallback_points() const override { return {test_.get_start()}; }
  bool has_diverged(double value) override {
    return !(value - test_.get_initial_value() <= 1e4 * std::max(std::abs(test_.get_initial_value()), 1.0));
  }

 private:
  IterationSummary take_step(const IterationRequest& request) override {
    IterationSummary summary = ComposedMinimizer::take_step(request);
    // A certificate costs a full pass and a batch can pass the test by chance, so at most one is requested
    // per epoch.
    if (state_.epoch >= next_certificate_epoch_ && std::isfinite(summary.objective) &&
        test_.is_satisfied(summary, request.tol)) {
      summary.requests_certificate = true;
      next_certificate_epoch_ = state_.epoch + 1;
    }
    return summary;
  }
  double evaluate_epoch(double, double, IterationSummary&) override {
    return state_.batch_rule->is_growing() && state_.get_batch_fraction() < 1 ? -kInfinity : 0;
  }

  GradientTest test_;
  double next_certificate_epoch_ = 0;
};

}  // namespace fastsgd
