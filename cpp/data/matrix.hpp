// Matrix and Block: the interfaces that every storage format of X implements.
#pragma once

#include "base/buffer.hpp"
#include "data/batch.hpp"
#include "data/row.hpp"
#include "parallel/executor.hpp"

namespace fastsgd {

class Gram;
struct MixedSchema;

// The maximum number of rows in a block. Arrays with a value for each row and output are output-major, with
// capacity for the row count rounded up to a multiple of 8.
inline constexpr Index kBlockRows = 256;

// The row indices of a block, and of the rows that will be loaded next.
struct RowIndices {
  const Index* index;
  Index count;
  // The number of rows loaded next. Unless `consecutive`, their indices start at index[count].
  Index lookahead_count = 0;
  bool consecutive = false;  // index[i] == index[0] + i

  // The row to prefetch: up to `distance` positions after the i-th.
  Index get_lookahead_row(Index i, Index distance) const {
    distance = std::min(distance, lookahead_count);
    return consecutive ? index[i] + distance : index[i + distance];
  }
};

// Kernels store the coefficient of feature j for output k at j * feature_stride + k * output_stride.
struct CoefficientLayout {
  Index feature_stride;
  Index output_stride;
  Index size;
};

// One thread's view of a few cached rows of the shifted X. Coefficient arrays (w, g, metric) follow the
// matrix's CoefficientLayout.
class Block {
 public:
  virtual ~Block() = default;
  virtual void load(const RowIndices& rows) = 0;
  // For a dense row, includes every column.
  virtual SparseRow entries(Index i) const = 0;
  // z[k * stride + i] = x_i . w_k
  virtual void multiply(const double* w, Index output_count, double* z, Index stride) = 0;
  // g_k += sum_i r[k * kBlockRows + i] x_i
  virtual void add_rows(const double* r, Index output_count, double* g) = 0;
  // multiply and add_rows for row i alone, with one value for each output.
  virtual void multiply_row(Index i, const double* w, Index output_count, double* z) const = 0;
  virtual void add_row(Index i, const double* r, Index output_count, double* g) const = 0;
  virtual double squared_norm(Index i) const = 0;
  // add_row and squared_norm, with term j multiplied by metric[j]. `metric` has the layout of one output.
  virtual void add_row_in_metric(Index i, const double* metric, const double* r, Index output_count,
                                 double* g) const = 0;
  virtual double squared_norm_in_metric(Index i, const double* metric) const = 0;
  // Squares each entry of the loaded rows.
  virtual void square_entries() = 0;
  // norms[i] = sum_j metric[j] x_ij^2, where a null metric is all ones
  virtual void compute_squared_norms(const double* metric, double* norms) = 0;
  // gram += sum_i weights[i] x_i x_i'
  virtual void add_to(Gram& gram, const double* weights) = 0;
};

// For each column of the shifted X, the means of x^2 and x^4.
using Moments = Eigen::ArrayX2d;

// For each column of the shifted X, the weighted means of x^2, x^4, x, and the indicator that the unshifted
// entry is 0.
using ColumnSums = Eigen::ArrayX4d;
// Whether the shifted entry `x` is 0 in the unshifted X. A packed entry may differ from -shift by round-off.
template <class V>
inline auto is_unshifted_zero(V x, V shift) {
  return simd::abs(x + shift) <= 1e-13 * simd::abs(shift);
}

// X, read in place, with a shift subtracted from each column.
class Matrix {
 public:
  Matrix(Index row_count, Index column_count) : row_count_(row_count), column_count_(column_count) {}
  virtual ~Matrix() = default;

  Index rows() const { return row_count_; }
  Index columns() const { return column_count_; }
  // Empty where nothing is subtracted.
  const Vector& shift() const { return shift_; }

  virtual bool is_sparse() const = 0;
  // Whether X is a file that may not fit in memory, so that random row access is expensive.
  virtual bool is_on_disk() const { return false; }
  // Null unless X is a MixedMatrix.
  virtual const MixedSchema* get_mixed_schema() const { return nullptr; }
  virtual double entries_per_row() const = 0;
  // The approximate cycles that multiply and add_rows take for one row.
  virtual double estimate_row_cycles(Index output_count) const = 0;
  virtual CoefficientLayout layout(Index output_count) const = 0;
  virtual Index get_block_row_count(Index output_count) const = 0;
  virtual std::unique_ptr<Block> make_block() const = 0;

  // Throws std::invalid_argument at the first invalid value or index.
  virtual void check(Executor&) const {}

  struct Prepared {
    std::unique_ptr<Matrix> replacement;  // a faster format of the same matrix, or null
    std::optional<Moments> moments;       // of all rows, if computed as a by-product
    std::optional<ColumnSums> sums = {};  // likewise
  };
  // Reads X once and throws on invalid values. With `should_center`, also chooses the shift from
  // `included_rows`.
  virtual Prepared prepare(bool /*should_center*/, const Batch& /*included_rows*/, Executor&) { return {}; }

 protected:
  Index row_count_;
  Index column_count_;
  Vector shift_;
};

// With fewer rows, a fit is too short to amortize a packed copy of X.
inline constexpr Index kMinPackedRows = 4096;
// Squares of larger values overflow when they are summed.
inline constexpr double kMaxAbsValue = 1e140;
[[noreturn]] void throw_invalid_value(double value, Index row, Index column);

// Copies row-major coefficients (columns x outputs) into the matrix's layout.
void pack_coefficient_matrix(const Matrix& x, const double* coefficients, Index output_count,
                             Executor& executor, Buffer<double>& packed);
// Sums `partial_sums`, which have the matrix's layout, into row-major `coefficients`.
void sum_packed(const Matrix& x, std::span<const Buffer<double>> partial_sums, Index output_count,
                Executor& executor, double* coefficients);

}  // namespace fastsgd
