#pragma once

#include "data/gram.hpp"
#include "hessian/row_sampling.hpp"
#include "linalg/cholesky.hpp"

namespace fastsgd {

// Up to `max_columns` columns of a sparse X, outside which no row has two entries, as when the other columns
// are the levels of one large categorical feature. Returns nullopt if it finds none.
std::optional<std::vector<Index>> find_schur_block(Dataset& data, Index max_columns);

// For such a block the Hessian is [A B'; B D] with D diagonal, so that only A - B' D^-1 B needs factoring. As
// in Cholesky, a ridge just above round-off makes the whole matrix nonsingular. Each array has an entry for
// each column of X, and one for the intercept.
class SchurComplement {
 public:
  // Sums B and D over one output's sample.
  void build(GlmEvaluator& model, const GramColumns& block, const HessianSample& sample);
  // Without the penalty, and zero for the block's columns.
  const Array& diagonal() const { return diagonal_; }
  // Adds `penalty` to D, and turns `block` from A into the complement. The ridge is relative to `scales`.
  void eliminate(Cholesky& block, const Array& penalty, const Array& scales, Executor& executor);

  // As in Cholesky, but for the whole matrix. `block` is the factored complement.
  Vector solve(const Cholesky& block, const Vector& b, double round_off) const;
  bool is_singular(const Cholesky& block, bool fits_intercept) const;
  // The squared norm of b's component in the null space, in scaled coordinates.
  double measure_null_component(const Cholesky& block, const Vector& b) const;

 private:
  Vector reduce(const Vector& b) const;
  Vector solve_regularized(const Cholesky& block, const Vector& b) const;
  Vector compute_null_component(const Cholesky& block, Vector b) const;

  std::vector<Index> block_columns_;  // the last is the intercept
  ColMajorMatrix scaled_;             // B' D^-1/2
  Array diagonal_;
  Array inverse_sqrt_diagonal_;
  Array ridge_;
};

}  // namespace fastsgd
