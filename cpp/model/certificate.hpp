#pragma once

#include "base/types.hpp"

namespace fastsgd {

// What is known about a point's distance from the minimum.
struct Certificate {
  bool has_no_minimum() const { return recession_direction.size() > 0; }
  // Lower bounds on the minima of the independent problems. No loss is negative.
  Array get_lower_bounds() const { return (values - gaps).max(0.0); }

  double objective = kNaN;
  double gap = kInfinity;  // F - F* is at most this
  bool converged = false;
  double relative_gap = kInfinity;  // the largest gap / max(F*, tol * F0) of the independent problems
  Array values = {};                // of each independent problem; empty if no bound was tried
  Array gaps = {};
  // If F has no minimum, a direction along which it decreases indefinitely. Otherwise empty.
  Vector recession_direction = {};
};

// `min_scales` are lower bounds on tol * F0.
inline Certificate make_certificate(const Array& values, const Array& gaps, bool converged,
                                    const Array& min_scales) {
  const double relative_gap = (gaps == 0).select(0.0, gaps / (values - gaps).max(min_scales)).maxCoeff();
  return {values.sum(), gaps.sum(), converged, relative_gap, values, gaps};
}

}  // namespace fastsgd
