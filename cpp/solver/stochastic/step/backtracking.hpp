#pragma once

#include "solver/stochastic/components.hpp"

namespace fastsgd {

// The base class of step rules that use a line search.
class LineSearchRule : public StepRule {
 public:
  std::string get_stall_cause() const override {
    return "a line search on a small batch works only if the model can fit every row, which fastsgd.diagnose "
           "checks";
  }

 protected:
  // An initial trial step that needs no constants: it takes the linearized objective to zero.
  static double compute_initial_trial_step(const State& state) {
    return state.direction_rule->is_scaled()
               ? 1
               : state.predict_decrease(state.compute_descent_rate()) / state.compute_descent_rate();
  }

  // Shrinks the step until Armijo's condition holds on the batch. Returns 0 if it never does.
  static double backtrack(State& state, double step, double c, double shrink_factor) {
    const LinePoint start{0, state.evaluation.value, -state.compute_descent_rate()};
    const std::unique_ptr<Line> line =
        state.applies_prox ? nullptr : state.objective.make_line(state.x, state.evaluation, state.direction);
    Evaluation trial_evaluation;
    for (const double min_step = 1e-30 * step; step > min_step && step < kInfinity; step *= shrink_factor) {
      if (line) {
        if (satisfies_armijo_condition(start, (*line)(step), c)) return step;
        continue;
      }
      // The proximal path is not a straight line, so the predictors are not linear in the step.
      Vector trial = state.x + step * state.direction;
      state.objective.apply_prox(trial, step);
      state.objective.evaluate(trial, state.evaluation.batch, trial_evaluation);
      if (trial_evaluation.value <= start.value * (1 + 1e-15) - c / step * (trial - state.x).squaredNorm())
        return step;
    }
    return 0;
  }
};

}  // namespace fastsgd
