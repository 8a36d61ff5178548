#include "solver/subproblem/proximal_gradient.hpp"

namespace fastsgd {

// H d is kept for each iterate, so that an extrapolation needs no product and each trial needs one.
Vector solve_by_proximal_gradient(const QuadraticSubproblem& subproblem, double relative_tolerance,
                                  int max_products, Executor& executor) {
  const ParameterLayout& layout = subproblem.penalty.layout();
  const Array& factors = subproblem.step_factors;
  const Array inverse_factors = (factors > 0).select(factors.inverse(), 0.0);
  Vector point = subproblem.x, gradient = subproblem.gradient, extrapolated = point,
         extrapolated_gradient = gradient;
  double step_size = 0, first_squared_gradient_map = 0, momentum_weight = 1;
  for (int products = 0; products < max_products; ++products) {
    executor.check_cancellation();
    const double trial_size = step_size > 0 ? step_size : 1;
    Vector next = extrapolated;
    layout.add_scaled(-trial_size * factors, extrapolated_gradient, next);
    subproblem.penalty.proximal().apply_prox(next, trial_size * subproblem.penalty_factor, factors);
    const Vector step = next - extrapolated;
    const double squared_step = layout.compute_dots(inverse_factors, step, step).sum();
    if (!(squared_step > 0)) return next;
    const Vector product = subproblem.multiply_hessian(step);
    const double max_size = squared_step / std::max(step.dot(product), 1e-12 * squared_step / trial_size);
    if (step_size == 0 || step_size > max_size) {
      step_size = 0.8 * max_size;
      continue;
    }
    const double squared_gradient_map = squared_step / (step_size * step_size);
    if (first_squared_gradient_map == 0) first_squared_gradient_map = squared_gradient_map;
    if (squared_gradient_map <= relative_tolerance * first_squared_gradient_map) return next;

    const Vector next_gradient = extrapolated_gradient + product, change = next - point;
    if (layout.compute_dots(inverse_factors, step, change).sum() < 0) momentum_weight = 1;
    const double next_weight = 0.5 + std::sqrt(0.25 + momentum_weight * momentum_weight);
    const double momentum = (std::exchange(momentum_weight, next_weight) - 1) / next_weight;
    extrapolated = next + momentum * change;
    extrapolated_gradient = next_gradient + momentum * (next_gradient - gradient);
    point = next;
    gradient = next_gradient;
  }
  return point;
}

}  // namespace fastsgd
