#pragma once

#include "base/types.hpp"

namespace fastsgd {

// Converts between the engine's coordinates, where the intercept is for X - `shift` and y - `target_offset`,
// and the user's. Only the intercept differs.
struct CoordinateTransform {
  Vector to_user(Vector x) const;
  Vector from_user(Vector x) const;
  // What to add to the intercept of x to get the exact equivalent of the rounded to_user(x).
  Vector compute_rounding_error(const Vector& x) const;

  const Vector& shift;  // empty where nothing is subtracted
  double target_offset;
  Index outputs;
  bool is_softmax;  // whose intercepts sum to 0
};

}  // namespace fastsgd
