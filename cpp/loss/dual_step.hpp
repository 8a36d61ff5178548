// Loss::dual_step for one output. The tangent at any predictor is a valid dual point, so no conjugate is
// needed.
#pragma once

#include "linalg/soft_threshold.hpp"
#include "loss/formulas.hpp"

namespace fastsgd::formula {

template <class Formula>
  requires(Formula::kTraits.is_nonsmooth)
double dual_step(const Formula& formula, double y, double z, double prox_step_size, double& derivative,
                 double& constant) {
  const LinearPieces<double> pieces = formula.get_pieces(y);
  const double residual = z - y;
  // The KKT violations for increasing and decreasing the dual variable, where its bounds allow that.
  const double upward_violation = derivative < pieces.high
                                      ? residual - (derivative >= 0 ? pieces.dead_zone : -pieces.dead_zone)
                                      : -kInfinity;
  const double downward_violation = derivative > pieces.low
                                        ? (derivative > 0 ? pieces.dead_zone : -pieces.dead_zone) - residual
                                        : -kInfinity;
  if (upward_violation > 0 || downward_violation > 0) {
    derivative =
        std::clamp(soft_threshold(prox_step_size * derivative + residual, pieces.dead_zone) / prox_step_size,
                   pieces.low, pieces.high);
    constant = -derivative * y - pieces.dead_zone * std::abs(derivative);
  }
  return std::max(upward_violation, downward_violation);
}

inline bool is_all(bool mask) { return mask; }
template <class Mask>
bool is_all(Mask mask) {
  return simd::get_nonzero_mask(mask ? simd::Pack{} : simd::broadcast(1)) == 0;
}

// Newton's method on t, safeguarded by a bracket. On an exponential it advances only 1 per iteration, so
// after a few iterations it alternates with bisection. V is a double, or a vector of several outputs.
template <class Formula, class V>
  requires(!Formula::kTraits.is_nonsmooth)
V dual_step(const Formula& formula, V y, V z, double prox_step_size, V& derivative, V& constant) {
  V t = z;
  Derivatives<V> evaluation = formula(y, t);
  const auto is_unchanged = evaluation.derivative == derivative;
  if constexpr (std::is_same_v<V, double>) {
    if (is_unchanged) return -formula.get_breakpoint_distance(y, z);
  }
  const V bracket_end = z + prox_step_size * (derivative - evaluation.derivative);
  V low = simd::min(z, bracket_end), high = simd::max(z, bracket_end),
    last_residual = simd::broadcast<V>(kInfinity);
  auto is_solved = is_unchanged;
  for (int iteration = 0;; ++iteration) {
    const V residual = t - z + prox_step_size * (evaluation.derivative - derivative),
            next = t - residual / (1.0 + prox_step_size * evaluation.curvature);
    const V size = simd::abs(residual), distance = simd::abs(t - z);
    is_solved = size <= 0.1 * distance +
                            0.1 * prox_step_size * simd::abs(evaluation.derivative - derivative) +
                            1e-15 * simd::abs(z);
    if (is_all(is_solved) || iteration == 100) break;
    low = residual < 0.0 ? t : low;
    high = residual < 0.0 ? high : t;
    const V limit = 4.0 * (1.0 + distance),
            midpoint = simd::min(simd::max(0.5 * (low + high), t - limit), t + limit);
    const V max_size = iteration < 8 || iteration % 2 == 1 ? 0.7 * last_residual : V{};
    t = is_solved ? t : next >= low && next <= high && size < max_size ? next : midpoint;
    last_residual = size;
    evaluation = formula(y, t);
  }
  const auto is_changed = is_solved && !is_unchanged && evaluation.value < kInfinity;
  derivative = is_changed ? evaluation.derivative : derivative;
  constant = is_changed ? evaluation.value - evaluation.derivative * t : constant;
  return is_changed ? simd::abs(t - z) + 1e-150 : V{};
}

}  // namespace fastsgd::formula
