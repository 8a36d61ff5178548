#pragma once

#include "base/simd.hpp"

namespace fastsgd {

template <class V>
inline V soft_threshold(V value, V threshold) {
  return value - simd::min(simd::max(value, -threshold), threshold);
}

// The minimum-norm subgradient of f(w) + l1 |w|, where f'(w) = `derivative`.
inline double compute_min_norm_subgradient(double w, double derivative, double l1) {
  return derivative + std::clamp(-derivative, w > 0 ? l1 : -l1, w < 0 ? -l1 : l1);
}

}  // namespace fastsgd
