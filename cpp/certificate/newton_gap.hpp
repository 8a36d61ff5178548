// A duality gap from a Newton step. docs/architecture.md derives it.
//
// For any non-negative row weights W, let (X'WX + R) step = -gradient, where R is the L2 penalty. Adding W X
// step to the rows' first derivatives gives a feasible dual point, whose gap is the sum of the rows'
// Fenchel-Young gaps and step'R step / 2.
#pragma once

#include "model/dual_system.hpp"

namespace fastsgd {

// Returns a bound on F - F* for each independent problem, or infinities. `values` holds their F. Under an L1
// penalty, which lies above its tangent, `gradient` is any subgradient. It stops once `is_sufficient` rejects
// a lower estimate.
Array compute_newton_gap(DualSystem& system, const Vector& gradient, const Array& values,
                         const std::function<bool(const Array& gaps)>& is_sufficient);

}  // namespace fastsgd
