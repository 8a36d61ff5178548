#pragma once

#include "data/formats/tile.hpp"
#include "data/matrix.hpp"

namespace fastsgd {

// A matrix whose blocks are dense.
class DenseMatrixBase : public Matrix {
 public:
  DenseMatrixBase(Index row_count, Index column_count, Index item_size)
      : Matrix(row_count, column_count), item_size_(item_size) {}

  bool is_sparse() const override { return false; }
  double entries_per_row() const override { return static_cast<double>(column_count_); }
  double estimate_row_cycles(Index output_count) const override;
  CoefficientLayout layout(Index output_count) const override {
    return {1, stride(), output_count * stride()};
  }
  Index get_block_row_count(Index output_count) const override;
  std::unique_ptr<Block> make_block() const override;
  // Writes the shifted `rows` to `to` as doubles, with a row stride of `stride`.
  virtual void read(const RowIndices& rows, double* to, Index stride) const = 0;

 protected:
  Index stride() const { return compute_padded_stride<double>(column_count_); }

  Index item_size_;  // in bytes
};

// A strided array of any real type. Strides are in bytes.
class DenseMatrix final : public DenseMatrixBase {
 public:
  // `type` is NumPy's code, such as "f8" or "u1". It ends in "~" if the bytes are swapped.
  DenseMatrix(const void* data, const std::string& type, Index row_count, Index column_count,
              Index row_stride, Index column_stride, bool is_on_disk = false);

  bool is_on_disk() const override { return is_on_disk_; }
  Index get_block_row_count(Index output_count) const override;
  void read(const RowIndices& rows, double* to, Index stride) const override;
  void prefetch(Index row, Index column) const {
    simd::prefetch(data_ + row * row_stride_ + column * column_stride_);
  }
  // A view of columns [first, first + count).
  DenseMatrix slice(Index first, Index count) const;
  void check(Executor& executor) const override;
  Prepared prepare(bool should_center, const Batch& included_rows, Executor& executor) override;

 private:
  using Reader = void (*)(const DenseMatrix&, const RowIndices&, double* to, Index stride);
  template <class T>
  static void read_vectors(const DenseMatrix&, const RowIndices&, double* to, Index stride);
  // For the types that have no vector load.
  template <class T, bool Swapped>
  static void read_scalars(const DenseMatrix&, const RowIndices&, double* to, Index stride);
  template <class T>
  void choose_reader(bool is_swapped);

  bool is_row_major() const { return column_stride_ == item_size_; }
  void prefetch_pages(std::span<const Index> rows) const;
  double choose_shift(bool should_center, const Batch& included_rows);
  Prepared compute_moments(double capacity_fraction, Executor& executor) const;

  const char* data_;
  Index row_stride_;
  Index column_stride_;
  bool is_on_disk_;
  Reader reader_;
};

// Padded with zeros to whole vectors.
struct DenseRow {
  const double* values;
  Index size;

  double dot(const double* w) const {
    simd::Pack sums[2] = {};
    for (Index j = 0; j < size; j += simd::kLanes) {
      sums[0] += simd::load(values + j) * simd::load(w + j);
      std::swap(sums[0], sums[1]);
    }
    return simd::sum(sums[0] + sums[1]);
  }
  void add_to(double* __restrict w, double factor) const {
    for (Index j = 0; j < size; j += simd::kLanes)
      simd::store(w + j, simd::load(w + j) + factor * simd::load(values + j));
  }
};

// Rows are copied, centered and padded with zeros, so that one set of kernels serves every type and memory
// order. Centering first matters: x.w - shift.w would suffer cancellation on a column such as Unix
// timestamps.
class DenseBlock : public Block {
 public:
  using Reader = std::function<void(const RowIndices&, double* to, Index stride)>;
  DenseBlock(Index column_count, Reader reader);
  explicit DenseBlock(const DenseMatrixBase& x)
      : DenseBlock(x.columns(),
                   [&x](const RowIndices& rows, double* to, Index stride) { x.read(rows, to, stride); }) {}

  void load(const RowIndices& rows) override;
  SparseRow entries(Index i) const override;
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

  Index count() const { return count_; }
  Index width() const { return width_; }
  const double* row(Index i) const {
    if (deferred_rows_) [[unlikely]]
      read(*std::exchange(deferred_rows_, nullptr));
    return values_.data() + i * stride_;
  }
  DenseRow get_padded_row(Index i) const { return {row(i), width_}; }
  void add_moments(Moments& sums) const;
  // `sums` and `shift` have width() rows. A null weight array means all ones.
  void add_column_sums(const double* weights, const Array& shift, ColumnSums& sums) const;
  // Bit b is set where row i's entry in column first + b is not zero.
  std::uint64_t get_nonzero_mask(Index i, Index first) const {
    const auto get_lane_mask = [from = row(i) + first](Index j) {
      return std::uint64_t{simd::get_nonzero_mask(simd::load(from + j))} << j;
    };
    std::uint64_t bits = 0;
    if (first + 64 <= width_) {
#pragma GCC unroll 16
      for (Index j = 0; j < 64; j += simd::kLanes) bits |= get_lane_mask(j);
    } else {
      for (Index j = 0; j < width_ - first; j += simd::kLanes) bits |= get_lane_mask(j);
    }
    return bits;
  }

 protected:
  // Defers loading until row() is called. The caller keeps `rows` alive.
  void defer(const RowIndices& rows) {
    count_ = rows.count;
    deferred_rows_ = &rows;
  }
  bool is_deferred() const { return deferred_rows_; }

 private:
  void read(const RowIndices& rows) const;
  template <int Outputs, bool Squared>
  void dot_rows(Index first, const double* w, double* z, Index z_stride) const;

  Reader reader_;
  Index column_count_;
  Index width_;  // the column count, rounded up to whole vectors
  Index stride_;
  Index count_ = 0;
  mutable const RowIndices* deferred_rows_ = nullptr;
  mutable Buffer<double> values_;
  mutable std::vector<std::int32_t> column_indices_;
};

}  // namespace fastsgd
