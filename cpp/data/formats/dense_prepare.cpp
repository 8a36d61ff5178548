// The first pass over a dense array: it validates the values, computes the moments, and packs the array if it
// is mostly one-hot, sparse, or quantized.
#include <bit>

#include "data/formats/mixed.hpp"
#include "data/formats/quantized.hpp"
#include "data/row_blocks.hpp"

namespace fastsgd {
namespace {

constexpr double kPackedEntryBytes = sizeof(double) + sizeof(std::int32_t);
constexpr double kMaxPackedFraction = 1.0 / 3;  // of the bytes of X
constexpr double kMaxPackedDensity = 0.16;      // above it, the dense kernels are as fast
constexpr double kMaxMixedDensity = 0.3;
constexpr double kMinQuantizedInputBytes = 16 << 20;  // a smaller X is read as fast as a quantized copy

// Appends the nonzero entries of a block's rows, and returns the new end.
Index append_nonzeros(const DenseBlock& block, Index first_row, Index end, PackedRows& packed) {
  double* values = packed.values.data();
  std::int32_t* columns = packed.columns.data();
  for (Index i = 0; i < block.count(); ++i) {
    const double* row = block.row(i);
    packed.begin[first_row + i] = end;
    for (Index base = 0; base < block.width(); base += 64) {
      for (std::uint64_t mask = block.get_nonzero_mask(i, base); mask; mask &= mask - 1, ++end) {
        const Index j = base + std::countr_zero(mask);
        values[end] = row[j];
        columns[end] = static_cast<std::int32_t>(j);
      }
    }
    packed.end[first_row + i] = end;
  }
  return end;
}

}  // namespace

// Shifts each column by a median of medians of a few rows. That is robust to outliers, exact for a constant
// column, and nearly always the mode of an indicator. Returns the density after the shift.
double DenseMatrix::choose_shift(bool should_center, const Batch& included_rows) {
  constexpr Index kMaxSampleRows = 81;  // a power of 3
  Index count = 1;
  while (count < kMaxSampleRows &&
         count * 3 <= std::max(std::min<Index>(included_rows.size(), 9), included_rows.size() / 16))
    count *= 3;
  Index index[kMaxSampleRows];
  Batch::stratified(included_rows.size(), count, 0).get_row_indices(0, count, index);
  for (Index& row : std::span(index, count)) included_rows.get_row_indices(row, 1, &row);
  for (Index i = 0; i < count; ++i) std::swap(index[i], index[random_bits(0, i) % (i + 1)]);
  Eigen::ArrayXXd sample(column_count_, count);
  read(RowIndices{index, count}, sample.data(), column_count_);
  if (should_center) {
    Eigen::ArrayXXd medians = sample;
    for (Index third = count / 3; third > 0; third /= 3) {
      auto a = medians.leftCols(third), b = medians.middleCols(third, third);
      a = a.min(b).max(a.max(b).min(medians.middleCols(2 * third, third)));
    }
    shift_ = medians.col(0);
  }
  return static_cast<double>((sample.colwise() - shift_.array() != 0).count()) / sample.size();
}

void DenseMatrix::check(Executor& executor) const {
  DenseMatrix unshifted = *this;
  unshifted.shift_.setZero();
  Array row(column_count_);
  for (Index i = 0; i < row_count_; ++i) {
    if (i % 1024 == 0) executor.check_cancellation();
    reader_(unshifted, RowIndices{&i, 1}, row.data(), column_count_);
    for (Index j = 0; j < column_count_; ++j) {
      if (!(std::abs(row[j]) <= kMaxAbsValue)) throw_invalid_value(row[j], i, j);
    }
  }
}

// If `capacity_fraction` > 0, also tries to pack sparse rows, with capacity for that fraction of the entries.
Matrix::Prepared DenseMatrix::compute_moments(double capacity_fraction, Executor& executor) const {
  const bool should_pack = capacity_fraction > 0;
  const auto get_entry_offset = [&](Index row) {
    return static_cast<Index>(capacity_fraction * column_count_ * row);
  };
  PackedRows packed = should_pack ? PackedRows(row_count_, get_entry_offset(row_count_)) : PackedRows();

  const int task_count = executor.choose_task_count(row_count_ * estimate_row_cycles(1));
  std::vector<ColumnSums> moments(task_count);
  std::vector<Index> entry_counts(task_count);  // -1 if the task exceeded its capacity
  executor.run(task_count, [&](int task_index) {
    DenseBlock block(*this);
    ColumnSums sums = ColumnSums::Zero(block.width(), 4);
    Array shift = Array::Zero(block.width());
    shift.head(column_count_) = shift_;
    const Index begin = get_entry_offset(get_task_begin(row_count_, task_index, task_count));
    const Index limit = get_entry_offset(get_task_begin(row_count_, task_index + 1, task_count));
    Index end = begin;
    bool fits = should_pack;
    for_each_row_block(Batch::all(row_count_), task_index, task_count, get_block_row_count(1), executor,
                       [&](Index first, const RowIndices& rows) {
                         block.load(rows);
                         block.add_column_sums(nullptr, shift, sums);
                         fits = fits && end + rows.count * column_count_ <= limit;
                         if (fits) end = append_nonzeros(block, first, end, packed);
                       });
    moments[task_index] = std::move(sums);
    entry_counts[task_index] = fits ? end - begin : -1;
  });

  ColumnSums total = ColumnSums::Zero(column_count_, 4);
  for (int task_index = 0; task_index < task_count; ++task_index) {
    total += moments[task_index].topRows(column_count_);
    packed.entry_count += entry_counts[task_index];
  }
  total /= row_count_;
  if (std::ranges::min(entry_counts) < 0) return {nullptr, total.leftCols(2), total};
  return {make_packed_matrix(std::move(packed), shift_), total.leftCols(2), total};
}

Matrix::Prepared DenseMatrix::prepare(bool should_center, const Batch& included_rows, Executor& executor) {
  const double density = choose_shift(should_center, included_rows),
               row_bytes = 1.0 * column_count_ * item_size_;
  const double capacity_fraction = kMaxPackedFraction * item_size_ / kPackedEntryBytes;
  const bool is_packable = !is_on_disk_ && row_count_ >= kMinPackedRows;
  const bool should_pack_sparse =
      is_packable && density < std::min(0.9 * capacity_fraction, kMaxPackedDensity);
  Prepared prepared;
  if (is_packable && density < kMaxMixedDensity)
    prepared = pack_mixed_matrix(*this, kMaxPackedFraction * row_bytes, executor);
  if (!prepared.moments && is_packable && !should_pack_sparse && item_size_ >= 4 && column_count_ >= 32 &&
      row_count_ * row_bytes > kMinQuantizedInputBytes)
    prepared = pack_quantized_matrix(*this, executor);
  if (!prepared.moments) prepared = compute_moments(should_pack_sparse ? capacity_fraction : 0, executor);
  if (!((row_count_ * prepared.moments->col(0)).sqrt() + shift_.array().abs() <= kMaxAbsValue).all())
    check(executor);
  return prepared;
}

}  // namespace fastsgd
