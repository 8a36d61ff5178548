#pragma once

#include "base/random.hpp"

namespace fastsgd {

// A lower estimate of the largest eigenvalue of a symmetric positive semidefinite operator, by Lanczos
// iteration. Stops after two consecutive relative increases below `tol`.
template <class Apply>
double estimate_largest_eigenvalue(Apply&& apply, Index size, double tol) {
  constexpr size_t kMaxIterations = 300;
  constexpr int kBisectionCount = 60;
  Vector v = Vector::NullaryExpr(size, [](Index j) { return random_uniform(0, j) - 0.4; }).normalized();
  Vector previous = Vector::Zero(size);
  std::vector<double> diagonal, off_diagonal{0};
  // Whether bound * I minus the tridiagonal matrix is positive definite.
  const auto is_upper_bound = [&](double bound) {
    double pivot = 1;
    for (size_t i = 0; i < diagonal.size() && pivot > 0; ++i)
      pivot = bound - diagonal[i] - off_diagonal[i] * (off_diagonal[i] / pivot);
    return pivot > 0;
  };
  double estimate = 0;
  for (int stalled_step_count = 0; stalled_step_count < 2 && diagonal.size() < kMaxIterations;) {
    Vector next = apply(v);
    diagonal.push_back(v.dot(next));
    double low = estimate, high = std::max(estimate, diagonal.back()) + off_diagonal.back();
    for (int bisection = 0; bisection < kBisectionCount; ++bisection)
      (is_upper_bound((low + high) / 2) ? high : low) = (low + high) / 2;
    stalled_step_count = high - std::exchange(estimate, high) > tol * high ? 0 : stalled_step_count + 1;
    next -= diagonal.back() * v + off_diagonal.back() * previous;
    off_diagonal.push_back(next.norm());
    if (!(off_diagonal.back() > 1e-12 * estimate)) break;
    previous = std::exchange(v, next / off_diagonal.back());
  }
  return estimate;
}

}  // namespace fastsgd
