#pragma once

#include "linalg/soft_threshold.hpp"
#include "parallel/executor.hpp"

namespace fastsgd {

// Minimizes gradient . d + d'Hd / 2 + sum_c l1_c |x_c + d_c| for a full symmetric H, and returns x + d with
// exact zeros. Coordinate descent finds the signs, and Newton steps on the nonzeros handle ill-conditioning.
// It stops once an iteration's decrease is less than `accuracy` times the total decrease.
Array solve_lasso(const ColMajorMatrix& hessian, const Array& gradient, const Array& l1, const Array& x,
                  double accuracy, Executor& executor);

// A curvature below this is treated as zero.
inline constexpr double kMinCoordinateCurvature = 1e-290;

// The minimizer along one coordinate whose current value is y.
inline double solve_coordinate(double y, double derivative, double curvature, double l1) {
  return curvature > kMinCoordinateCurvature ? soft_threshold(y - derivative / curvature, l1 / curvature)
         : std::abs(derivative) < l1         ? 0
                                             : y;
}

// The step size at which each coordinate reaches its breakpoint at zero.
inline Array compute_breakpoint_steps(const Array& l1, const Array& from, const Array& step) {
  return (l1 > 0 && from * step < 0).select(-from / step, kInfinity);
}

}  // namespace fastsgd
