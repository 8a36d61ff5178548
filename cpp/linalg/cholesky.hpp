#pragma once

#include "base/buffer.hpp"
#include "parallel/executor.hpp"

namespace fastsgd {

// The Cholesky factor of a positive semidefinite matrix. The matrix is scaled to a unit diagonal and given a
// ridge just above round-off, so that collinear columns need no pivoting.
class Cholesky {
 public:
  static constexpr double kMinRidge = 1e-13;

  explicit Cholesky(Index size) : size_(size), storage_(size * size) {}

  // The caller fills the lower triangle, then calls factor().
  Eigen::Map<ColMajorMatrix> matrix() { return {storage_.data(), size_, size_}; }
  // Subtracts V V' from matrix(), before factor().
  void subtract_outer(const ColMajorMatrix& v, Executor& executor);
  // Where the diagonal is zero, `fallback_diagonal` gives the column's scale. `executor` may be null.
  void factor(const Array& fallback_diagonal, Executor* executor);
  // Like factor(), where the caller has filled matrix() with a lower triangular factor L of the matrix L L'.
  // This allows a smaller ridge.
  void regularize_factor(const Array& fallback_diagonal, double ridge, Executor& executor);
  // Restores the matrix to the lower triangle, so that it can be modified and refactored.
  void restore();

  // If the matrix is singular, dividing by the ridge would amplify the rounding errors of b. So b's null
  // space component is dropped if its squared norm, in scaled coordinates, is at most `round_off`.
  Vector solve(const Vector& b, double round_off = 0) const;
  // Whether each column is all zero. is_singular() ignores these.
  auto is_zero_column() const { return !(diagonal_ > kZeroDiagonalThreshold); }
  bool is_singular() const { return estimate_smallest_eigenvalue() < 100 * ridge_; }
  // The factor L of the unscaled matrix, and the solution of L' x = b.
  ColMajorMatrix get_lower_factor() const;
  Vector solve_upper(Vector b) const;
  // The diagonal matrix that the ridge adds, times v.
  Vector multiply_ridge(const Vector& v) const { return ridge_ * sqrt_diagonal_.square() * v.array(); }
  // An upper estimate, for the scaled matrix.
  double estimate_smallest_eigenvalue() const;
  const Array& sqrt_diagonal() const { return sqrt_diagonal_; }
  // The diagonal of the factor of the unscaled matrix.
  Array pivots() const { return get_scaled_factor().diagonal().array() * sqrt_diagonal_; }
  // The component of a vector, in scaled coordinates, along the eigenvalues no larger than the ridge.
  Vector compute_null_component(Vector scaled) const;

 private:
  static constexpr double kZeroDiagonalThreshold = 1e-290;

  Eigen::Map<const ColMajorMatrix> get_scaled_factor() const { return {storage_.data(), size_, size_}; }
  void set_diagonal(const Array& diagonal, const Array& fallback_diagonal);
  void solve_scaled(Vector& v) const;

  Index size_;
  Buffer<double> storage_;  // the factor below the diagonal, and the scaled matrix above it
  Array diagonal_;
  Array sqrt_diagonal_;
  double ridge_ = 0;
};

double estimate_cholesky_cycles(double size);

// Solves a small positive semidefinite system.
Vector solve_symmetric(const ColMajorMatrix& lower, const Vector& b);

}  // namespace fastsgd
