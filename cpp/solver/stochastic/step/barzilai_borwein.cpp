#include "solver/stochastic/step/backtracking.hpp"

namespace fastsgd {
namespace {

// Backtracks from a running mean of (1 - V / (m |g|^2)) / curvature (De et al. 2017).
class BarzilaiBorwein final : public LineSearchRule {
 public:
  BarzilaiBorwein(const Options& options, State& state) : c_(options["c"]), step_(options.find("size")) {
    state.require_smoothness("the Barzilai-Borwein step", false);
    state.objective.request_variance();
  }

  double compute_step_size(State& state) override {
    if (!(state.compute_descent_rate() > kMinDescentRate)) return 0;
    const double batch_fraction = state.get_batch_fraction();
    signal_fraction_ = batch_fraction < 1
                           ? 1 - state.evaluation.variance /
                                     (state.batch_size * state.get_min_norm_subgradient().squaredNorm())
                           : 1;
    const double step = backtrack(state, step_ ? *step_ : compute_initial_trial_step(state), c_, 0.5);
    if (step > 0) step_ = step;
    return step;
  }

  bool uses_secant_pairs() const override { return true; }
  void update_secant_pair(const State& state, const SecantPair& secant) override {
    // A scaled direction measures the step's length in its own metric.
    const double squared_length = state.direction_rule->is_scaled()
                                      ? -secant.step * state.evaluation.gradient.dot(secant.s)
                                      : secant.s.squaredNorm();
    const double proposed_step = signal_fraction_ * squared_length / secant.s.dot(secant.y);
    if (step_ && signal_fraction_ > 0 && proposed_step > 0 && proposed_step < kInfinity)
      *step_ += state.get_epoch_fraction() * (proposed_step - *step_);
  }

 private:
  double c_;
  std::optional<double> step_;
  double signal_fraction_ = 1;
};

const bool has_barzilai_borwein = Registry<StepRule>::add<BarzilaiBorwein>("BarzilaiBorwein");

}  // namespace
}  // namespace fastsgd
