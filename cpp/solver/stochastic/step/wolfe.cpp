#include "solver/stochastic/step/backtracking.hpp"

namespace fastsgd {
namespace {

class Wolfe final : public LineSearchRule {
 public:
  Wolfe(const Options& options, State& state) : c_(options["c"]), curvature_tolerance_(options["flatness"]) {
    state.require_smoothness("Wolfe's condition", true);
  }

  double compute_step_size(State& state) override {
    const double rate = state.compute_descent_rate();
    if (!(rate > kMinDescentRate)) return 0;
    const double trial_step = state.last_step > 0 && !state.direction_rule->is_scaled()
                                  ? state.last_step
                                  : compute_initial_trial_step(state);
    const std::unique_ptr<Line> line = state.objective.make_line(state.x, state.evaluation, state.direction);
    return search_wolfe(*line, {0, state.evaluation.value, -rate}, (*line)(trial_step), curvature_tolerance_,
                        c_)
        .step;
  }

 private:
  double c_;
  double curvature_tolerance_;
};

const bool has_wolfe = Registry<StepRule>::add<Wolfe>("Wolfe");

}  // namespace
}  // namespace fastsgd
