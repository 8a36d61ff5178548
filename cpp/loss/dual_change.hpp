// Loss::bound_dual_change for one dual variable u. The conjugate's second derivative is 1 / curvature.
#pragma once

#include "loss/formulas.hpp"

namespace fastsgd::formula {

using simd::Pack;

// The curvature must be at least `curvature` - |change| over the interval. Integrating its inverse twice
// gives curvature * ((1 - f) log(1 - f) + f) at the fraction f, whose series is termwise below the one used
// here.
inline void bound_self_concordant_change(Pack curvature, Pack change, double* gap, double* fraction) {
  const Pack f = change == 0.0 ? Pack{} : simd::abs(change) / curvature;
  simd::store(gap, simd::abs(change) * f / (2.0 - f));
  simd::store(fraction, f);
}

template <class Formula>
void bound_dual_change(const Formula& formula, Pack y, Pack z, Pack change, double* gap, double* fraction) {
  const Derivatives<Pack> evaluation = formula(y, z);
  if constexpr (Formula::kSelfConcordant) {
    bound_self_concordant_change(evaluation.curvature, change, gap, fraction);
  } else if constexpr (requires { formula.get_quadratic_range(y, z); }) {
    const auto [low, high] = formula.get_quadratic_range(y, evaluation.derivative);
    const Pack distance = evaluation.curvature > 0.0
                              ? simd::min(high - evaluation.derivative, evaluation.derivative - low)
                              : Pack{};
    simd::store(gap, change == 0.0 ? Pack{} : 0.5 * change * change / evaluation.curvature);
    simd::store(fraction, change == 0.0 ? Pack{} : simd::abs(change / distance));
  } else {
    // By convexity alone: if the derivative changes by at least `change` over `distance`, the gap is at most
    // their product.
    const Pack distance =
        simd::max(2.5 * simd::abs(change) / evaluation.curvature, 1e-7 * (1.0 + simd::abs(z)));
    const Pack available =
        formula(y, change > 0.0 ? z + distance : z - distance).derivative - evaluation.derivative;
    simd::store(gap, change == 0.0 ? Pack{} : simd::abs(change) * distance);
    simd::store(fraction, change == 0.0 ? Pack{} : simd::abs(change / available));
  }
}

}  // namespace fastsgd::formula
