#include "solver/stochastic/step/backtracking.hpp"

namespace fastsgd {
namespace {

class Armijo final : public LineSearchRule {
 public:
  Armijo(const Options& options, State& state)
      : c_(options["c"]),
        shrink_factor_(options["shrink"]),
        growth_factor_(options["growth"]),
        max_step_(options["max_size"]),
        step_(options.find("size")),
        restart_mode_(options.get_string("restart")) {
    state.require_smoothness("a line search", false);
    if (restart_mode_ != "auto") return;
    restart_mode_ = !state.batch_rule->is_growing()     ? "gradual"
                    : state.direction_rule->is_scaled() ? "batch_ratio"
                                                        : "on_growth";
  }

  double compute_step_size(State& state) override {
    if (!(state.compute_descent_rate() > kMinDescentRate)) return 0;
    const double max_step = std::min(max_step_, state.direction_rule->is_scaled() ? 1 : kInfinity);
    const double step = backtrack(
        state, std::min(max_step, step_ ? compute_restart_step(state) : compute_initial_trial_step(state)),
        c_, shrink_factor_);
    if (step > 0) step_ = step;
    return step;
  }

 private:
  double compute_restart_step(const State& state) const {
    if (state.iteration == 1) return *step_;
    if (restart_mode_ == "batch_ratio")
      return 1.0 * state.previous_batch_size / state.batch_size;  // Friedlander and Schmidt
    if (restart_mode_ == "gradual")
      return *step_ * std::pow(growth_factor_, state.get_epoch_fraction());  // Vaswani et al.
    // De et al. The step also grows on a full batch, or one outlying batch would reduce it permanently.
    return *step_ * (state.batch_size > state.previous_batch_size || state.get_batch_fraction() == 1
                         ? growth_factor_
                         : 1);
  }

  double c_;
  double shrink_factor_;
  double growth_factor_;
  double max_step_;
  std::optional<double> step_;
  std::string restart_mode_;
};

const bool has_armijo = Registry<StepRule>::add<Armijo>("Armijo");

}  // namespace
}  // namespace fastsgd
