#pragma once

#include "data/matrix.hpp"

namespace fastsgd {

// Points into the caller's arrays where they hold doubles and 32-bit indices. Other rows are converted.
class SparseBlock : public Block {
 public:
  SparseRow entries(Index i) const override { return rows_[i]; }
  void multiply(const double* w, Index output_count, double* z, Index stride) override;
  void add_rows(const double* r, Index output_count, double* g) override;
  void multiply_row(Index i, const double* w, Index output_count, double* z) const override;
  void add_row(Index i, const double* r, Index output_count, double* g) const override;
  double squared_norm(Index i) const override;
  void add_row_in_metric(Index i, const double* metric, const double* r, Index output_count,
                         double* g) const override;
  double squared_norm_in_metric(Index i, const double* metric) const override;
  void square_entries() override;
  void compute_squared_norms(const double* metric, double* norms) override;
  void add_to(Gram& gram, const double* weights) override;

  // With several outputs, each feature's outputs are padded to a multiple of this.
  static constexpr Index kOutputGroup = 4;

 protected:
  Index entry_count() const;
  // Replaces each value by transform(value, column), in the block's own storage.
  template <class Transform>
  void transform_values(Transform transform) {
    values_.resize(entry_count());
    double* to = values_.data();
    for (SparseRow& row : std::span(rows_, count_)) {
      for (Index e = 0; e < row.size; ++e) to[e] = transform(row.values[e], row.columns[e]);
      row.values = to;
      to += row.size;
    }
  }

  SparseRow rows_[kBlockRows];
  Index count_ = 0;
  Buffer<double> values_;
  Buffer<std::int32_t> columns_;
  mutable Buffer<double> scaled_row_;
};

// A matrix whose blocks are sparse.
class SparseMatrixBase : public Matrix {
 public:
  using Matrix::Matrix;
  bool is_sparse() const override { return true; }
  double estimate_row_cycles(Index output_count) const override {
    return 10.0 * output_count + entries_per_row() * (2.5 + 0.5 * output_count);
  }
  CoefficientLayout layout(Index output_count) const override {
    const Index stride = output_count == 1 ? 1 : round_up(output_count, SparseBlock::kOutputGroup);
    return {stride, 1, column_count_ * stride};
  }
  Index get_block_row_count(Index) const override {
    return std::clamp<Index>(static_cast<Index>(2048 / (entries_per_row() + 1)) / 8 * 8, 8, kBlockRows);
  }
};

// SciPy's CSR arrays. The types are NumPy's codes: "f8" or "f4", and "i4" or "i8".
struct CsrArrays {
  Index row_count;
  Index column_count;
  Index capacity;  // the length of values and of indices
  const void* values;
  const void* indices;
  const void* offsets;
  std::string value_type;
  std::string index_type;
};
std::unique_ptr<Matrix> make_csr_matrix(const CsrArrays& arrays);

// Thrown by prepare when a row has a duplicate column index. The caller sums the duplicates and retries.
struct DuplicateEntries : std::runtime_error {
  DuplicateEntries() : std::runtime_error("X has duplicate entries") {}
};

// Rows packed from a dense array, already shifted. Row i is entries [begin[i], end[i]).
struct PackedRows {
  PackedRows() = default;
  PackedRows(Index row_count, Index capacity)
      : values(capacity), columns(capacity), begin(row_count), end(row_count) {}
  Buffer<double> values;
  Buffer<std::int32_t> columns;
  Buffer<Index> begin;
  Buffer<Index> end;
  Index entry_count = 0;
};
std::unique_ptr<Matrix> make_packed_matrix(PackedRows rows, const Vector& shift);

}  // namespace fastsgd
