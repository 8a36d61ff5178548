#pragma once

#include "data/formats/sparse.hpp"

namespace fastsgd {

// How a Gram matrix is accumulated, from the fastest to the most accurate. `square_root` accumulates its
// Cholesky factor instead.
enum class Precision { single, full, square_root };

// The columns that a Gram matrix covers. A constant column of ones follows them.
struct GramColumns {
  GramColumns(std::vector<Index> columns, const Matrix& x, const Eigen::Ref<const Array>& mean_square);

  Index size() const { return static_cast<Index>(selected.size()) + 1; }
  // The approximate cycles that one row takes.
  double estimate_row_cycles(Precision precision) const;

  std::vector<Index> selected;     // ascending
  std::vector<std::int32_t> slot;  // each column's index in `selected`, or -1; empty if all are selected
  Array scale;                     // scales each selected column into the range of a float
  double entries_per_row;
  const MixedSchema* mixed_schema;  // of X, or null
  bool scatter;  // whether rows are so sparse that iterating over pairs of entries is faster
};

// One thread's sum of weight * (x, 1)(x, 1)'.
class Gram {
 public:
  virtual ~Gram() = default;
  virtual void add_dense(const double* row, double weight) = 0;
  virtual void add_sparse(const SparseRow& row, double weight) = 0;
  // A MixedMatrix row: its numeric values followed by a 1, padded to whole vectors, and its indicator slots.
  virtual bool accepts_mixed_rows() const { return false; }
  virtual void add_mixed_row(const double* /*numeric_values*/, const std::int32_t* /*slots*/,
                             double /*weight*/) {}
  // Accumulates the rows that are still buffered.
  virtual void flush() {}
  // Adds `factor` times rows [first, last) of the upper triangle to the same columns of the lower triangle of
  // `total`, and zeroes them here. A Cholesky factor is scaled by sqrt(factor).
  virtual void move_into(Eigen::Ref<ColMajorMatrix> total, double factor, Index first, Index last) = 0;
};

std::unique_ptr<Gram> make_gram(const GramColumns& columns, Precision precision);

}  // namespace fastsgd
