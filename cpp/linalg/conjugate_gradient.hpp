#pragma once

#include "base/types.hpp"

namespace fastsgd {

struct NewtonStep {
  Vector direction;
  double decrement = 0;    // -gradient . direction: twice the decrease that the quadratic model predicts
  bool converged = false;  // whether the residual reached the tolerance
};

// Solves H direction = -gradient, until the preconditioned squared residual is at most `tolerance` times its
// initial value.
template <class Product, class Precondition>
NewtonStep solve_conjugate_gradient(Product&& multiply_hessian, Precondition&& precondition,
                                    const Vector& gradient, double tolerance, Index max_iterations) {
  NewtonStep step{Vector::Zero(gradient.size())};
  Vector residual = -gradient;
  Vector search_direction = precondition(residual);
  double squared_residual = residual.dot(search_direction), max_curvature = 0;
  const double threshold = tolerance * squared_residual;
  for (Index iteration = 0; squared_residual > threshold; ++iteration) {
    if (iteration == max_iterations) return step;
    const Vector product = multiply_hessian(search_direction);
    const double curvature = search_direction.dot(product);
    max_curvature = std::max(max_curvature, curvature / squared_residual);
    if (!(curvature > 1e-14 * max_curvature * squared_residual)) {  // zero curvature, up to round-off
      if (iteration == 0) step = {search_direction, squared_residual};
      return step;
    }
    const double step_size = squared_residual / curvature;
    step.direction += step_size * search_direction;
    step.decrement += step_size * squared_residual;
    residual -= step_size * product;
    const Vector preconditioned = precondition(residual);
    const double previous_squared_residual = std::exchange(squared_residual, residual.dot(preconditioned));
    search_direction = preconditioned + squared_residual / previous_squared_residual * search_direction;
  }
  step.converged = true;
  return step;
}

}  // namespace fastsgd
