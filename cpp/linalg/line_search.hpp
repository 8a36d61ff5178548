#pragma once

#include "base/types.hpp"

namespace fastsgd {

// A step length, with the objective's value and directional derivative there.
struct LinePoint {
  double step;
  double value;
  double derivative;
};

// If the change in value is within rounding error, tests the directional derivative instead (Hager and Zhang
// 2005).
inline bool satisfies_armijo_condition(const LinePoint& start, const LinePoint& trial, double c1) {
  if (trial.value <= start.value + c1 * trial.step * start.derivative) return true;
  return std::abs(trial.value - start.value) <= 1e-13 * std::abs(start.value) &&
         trial.derivative <= (2 * c1 - 1) * start.derivative;
}

// Finds a step that satisfies the strong Wolfe conditions: Armijo's with constant `c1`, and |derivative| <=
// c2 * |start.derivative|. The caller has evaluated the first `trial`. Bracketing handles discontinuous
// curvature and overflow. Returns the best point found, which is `start` if no trial decreased the value.
template <class Evaluate>
LinePoint search_wolfe(Evaluate&& evaluate, const LinePoint& start, LinePoint trial, double c2,
                       double c1 = 1e-4, int max_trials = 60) {
  LinePoint low = start;
  std::optional<LinePoint> high;
  for (int trial_count = 0; trial_count < max_trials; ++trial_count) {
    const bool has_decreased = satisfies_armijo_condition(start, trial, c1);
    if (has_decreased && std::abs(trial.derivative) <= -c2 * start.derivative) return trial;
    const LinePoint previous = low;
    if (has_decreased && trial.derivative < 0) {
      low = trial;
    } else {
      high = trial;
    }
    if (!high) {
      const double extrapolation =
          low.derivative * (low.step - previous.step) / (previous.derivative - low.derivative);
      trial = evaluate(low.step +
                       (extrapolation > 0 ? std::clamp(extrapolation / low.step, 0.8, 7.0) : 7.0) * low.step);
      continue;
    }
    const double bracket_width = high->step - low.step;
    if (bracket_width <= 1e-9 * high->step) break;
    // Secant interpolation of the derivatives if `high` satisfies Armijo's condition; otherwise quadratic
    // interpolation of the two values.
    const double fraction = satisfies_armijo_condition(start, *high, c1)
                                ? low.derivative / (low.derivative - high->derivative)
                                : -low.derivative * bracket_width /
                                      (2 * (high->value - low.value - low.derivative * bracket_width));
    const bool should_bisect = trial_count >= 3 && trial_count % 2 == 1 && low.step > 0;
    trial = evaluate(low.step + bracket_width * (should_bisect    ? 0.5
                                                 : fraction > 0.1 ? std::min(fraction, 0.9)
                                                                  : 0.1));
  }
  return low;
}

}  // namespace fastsgd
