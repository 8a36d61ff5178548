#include "solver/stochastic/components.hpp"

namespace fastsgd {

Index BatchRule::get_revised_size(const State& state) const { return state.batch_size; }

void Direction::compute_direction(State& state) { state.direction = -state.evaluation.gradient; }

void Direction::apply_step(State& state, double step) {
  state.direction.tail(state.objective.intercept_count()) *= state.get_intercept_ratio(step);
  state.x += step * state.direction;
  if (state.applies_prox) state.objective.apply_prox(state.x, step);
}

double Direction::compute_default_step(State& state) const {
  if (is_scaled()) return 1;
  Objective& objective = state.objective;
  return 1 / (state.batch_size == objective.rows()
                  ? objective.get_smoothness()
                  : state.sampler->compute_batch_smoothness(objective, state.batch_size));
}

void State::require_plain_gradient(const std::string& component_name) const {
  if (direction_rule->is_plain_gradient()) return;
  throw std::invalid_argument("solver: " + component_name +
                              " updates each coordinate from the gradients alone, so it supports no other "
                              "direction. Use direction=Gradient().");
}

void State::require_smoothness(const std::string& component_name, bool includes_penalty) const {
  if (!objective.is_nonsmooth() && !(includes_penalty && objective.has_l1())) return;
  throw std::invalid_argument(
      "solver: " + component_name + " requires a smooth objective, but " +
      (objective.is_nonsmooth() ? "the loss" : "the L1 penalty") +
      " is nonsmooth. Use solver='auto', or direction=Gradient() with a scheduled step.");
}

}  // namespace fastsgd
