// Detects the numeric and one-hot encoded columns of a matrix, and packs it as a MixedMatrix.
#include <bit>

#include "data/formats/dense.hpp"
#include "data/formats/mixed.hpp"
#include "data/row_blocks.hpp"

namespace fastsgd {
namespace {

using simd::kLanes;
using simd::Pack;

constexpr double kMaxOverflowPerRow = 0.04;  // the limit in a sample

// Slots are copied in chunks that may extend past the end of a row.
constexpr Index kSlotChunkSize = 4;
using SlotChunk = simd::VectorOf<std::int32_t, kSlotChunkSize * sizeof(std::int32_t)>::type;

// Infers the schema from a sample, and estimates the overflow entries per row. A column that is zero in the
// sample is assumed to be an indicator of value 1.
std::pair<MixedSchema, double> infer_schema(const Matrix& x, Index sample_size, Executor& executor) {
  const std::unique_ptr<Block> block = x.make_block();
  std::vector<OverflowEntries::Entry> entries;
  for_each_row_block(Batch::stratified(x.rows(), sample_size, 0), 0, 1, x.get_block_row_count(1), executor,
                     [&](Index first, const RowIndices& rows) {
                       block->load(rows);
                       for (Index i = 0; i < rows.count; ++i) {
                         const SparseRow row = block->entries(i);
                         for (Index e = 0; e < row.size; ++e) {
                           if (row.values[e] != 0)
                             entries.push_back({first + i, row.columns[e], row.values[e]});
                         }
                       }
                     });

  MixedSchema schema{.numeric_columns = {}, .indicator_values = Array::Ones(x.columns())};
  std::vector<std::int32_t> votes(x.columns()), mismatch_counts(x.columns());
  for (const auto [i, j, value] : entries) {  // Boyer and Moore's majority vote
    if (votes[j] == 0) schema.indicator_values[j] = value;
    votes[j] += value == schema.indicator_values[j] ? 1 : -1;
  }
  for (const auto [i, j, value] : entries) mismatch_counts[j] += value != schema.indicator_values[j];
  const auto is_numeric = [&](Index j) {
    return mismatch_counts[j] > 0.25 * kMaxOverflowPerRow * sample_size;
  };
  double overflow_count = 0;
  for (std::int32_t j = 0; j < x.columns(); ++j) {
    if (is_numeric(j)) schema.numeric_columns.push_back(j);
    overflow_count +=
        is_numeric(j) ? 0 : mismatch_counts[j] + (votes[j] == 1 && schema.indicator_values[j] != 1);
  }
  std::vector<Index> counts(sample_size);
  for (const auto [i, j, value] : entries) counts[i] += !is_numeric(j) && value == schema.indicator_values[j];
  std::ranges::sort(counts);
  schema.slot_count = counts[sample_size - 1 - sample_size / 128];
  for (const Index count : counts) overflow_count += std::max<Index>(count - schema.slot_count, 0);
  for (const Index j : schema.numeric_columns) schema.indicator_values[j] = 1;
  return {schema, overflow_count / sample_size};
}

double compute_row_bytes(const MixedSchema& schema) {
  return 1.0 * schema.numeric_columns.size() * sizeof(double) + schema.slot_count * sizeof(std::int32_t);
}

// A view of the numeric columns, if they are contiguous and fill a cache line: then a copy has no benefit.
std::optional<DenseMatrix> slice_numeric_columns(const Matrix& x, const MixedSchema& schema) {
  const auto* const dense = dynamic_cast<const DenseMatrix*>(&x);
  const Index count = std::ssize(schema.numeric_columns);
  if (!dense || count < 8 || schema.numeric_columns.back() - schema.numeric_columns.front() >= count)
    return std::nullopt;
  return dense->slice(schema.numeric_columns.front(), count);
}

class PackedMixedMatrix final : public MixedMatrix {
 public:
  PackedMixedMatrix(const Matrix& x, MixedSchema schema)
      : MixedMatrix(x.rows(), x.columns(), std::move(schema)),
        numeric_count_(std::ssize(schema_.numeric_columns)),
        numeric_view_(slice_numeric_columns(x, schema_)),
        numeric_values_((numeric_view_ ? 0 : row_count_ * numeric_count_) + 2 * kLanes),
        slots_(row_count_ * schema_.slot_count + kSlotChunkSize) {
    shift_ = x.shift();
    numeric_values_.array().tail(2 * kLanes).setZero();
  }

  // Returns the moments, or nullopt if there are too many overflow entries.
  std::optional<Moments> fill(const Matrix& x, Executor& executor) {
    std::vector<std::int32_t> numeric_index(column_count_, -1);
    std::vector<std::uint64_t> indicator_mask(column_count_ / 64 + 1, ~std::uint64_t{0});
    for (Index a = 0; a < numeric_count_; ++a) {
      numeric_index[schema_.numeric_columns[a]] = static_cast<std::int32_t>(a);
      indicator_mask[schema_.numeric_columns[a] / 64] ^= std::uint64_t{1} << schema_.numeric_columns[a] % 64;
    }
    const int task_count = executor.choose_task_count(row_count_ * x.estimate_row_cycles(1));
    std::vector<TaskState> states(task_count);
    executor.run(task_count, [&](int task_index) {
      TaskState state{{},
                      std::vector<double>(column_count_),
                      Moments::Zero(round_up(numeric_count_, kLanes), 2),
                      x.get_block_row_count(1)};
      const std::unique_ptr<Block> block = x.make_block();
      Buffer<double> numeric_buffer;
      numeric_buffer.assign_zeros(kBlockRows * numeric_count_ + kLanes);
      const Index start = get_task_begin(row_count_, task_index, task_count);
      for_each_row_block(
          Batch::all(row_count_), task_index, task_count, kBlockRows, executor,
          [&](Index first, const RowIndices& rows) {
            state.exceeds_limit |= std::ssize(state.overflow_entries) >
                                   8 * kMaxOverflowPerRow * (first - start + 0.1 * row_count_);
            if (state.exceeds_limit) return;
            double* const block_values = numeric_buffer.data();
            x.is_sparse() ? fill_sparse(*block, rows, numeric_index.data(), block_values, state)
                          : fill_dense(static_cast<DenseBlock&>(*block), rows, indicator_mask.data(),
                                       block_values, state);
            for (Index a = 0; a < numeric_count_; a += kLanes) {  // excess lanes are discarded in finish()
              Pack second{}, fourth{};
              for (Index i = 0; i < rows.count; ++i) {
                const Pack value = simd::load(block_values + i * numeric_count_ + a), square = value * value;
                second += square;
                fourth += square * square;
              }
              simd::store(&state.numeric_sums(a, 0), simd::load(&state.numeric_sums(a, 0)) + second);
              simd::store(&state.numeric_sums(a, 1), simd::load(&state.numeric_sums(a, 1)) + fourth);
            }
            if (!numeric_view_)
              std::copy_n(block_values, rows.count * numeric_count_,
                          &numeric_values_[first * numeric_count_]);
          });
      states[task_index] = std::move(state);
    });
    if (std::ranges::any_of(states, &TaskState::exceeds_limit)) return std::nullopt;
    return finish(states);
  }

 private:
  struct TaskState {
    std::vector<OverflowEntries::Entry> overflow_entries;
    std::vector<double> counts;  // of each indicator
    Moments numeric_sums;
    Index block_row_count;
    bool exceeds_limit = false;
  };

  // Writes the slots of consecutive rows.
  struct SlotWriter {
    SlotWriter(PackedMixedMatrix& matrix, TaskState& state, Index row)
        : state(state),
          slots(&matrix.slots_[row * matrix.schema_.slot_count]),
          indicator_values(matrix.schema_.indicator_values.data()),
          counts(state.counts.data()),
          slot_count(matrix.schema_.slot_count),
          column_count(matrix.column_count_),
          row(row) {}

    [[gnu::always_inline]] void add(Index j, double value) {
      if (value == indicator_values[j] && used_count < slot_count && j > last_column) [[likely]] {
        slots[used_count++] = static_cast<std::int32_t>(last_column = j);
        ++counts[j];
      } else if (value != 0) {
        state.overflow_entries.push_back({row, static_cast<std::int32_t>(j), value});
      }
    }
    [[gnu::always_inline]] void end_row() {
      for (; used_count < slot_count; ++used_count)
        slots[used_count] = static_cast<std::int32_t>(column_count + used_count);
      slots += slot_count;
      ++row;
      used_count = 0;
      last_column = -1;
    }

    TaskState& state;
    std::int32_t* slots;
    const double* const indicator_values;
    double* const counts;
    const Index slot_count, column_count;
    Index row, used_count = 0, last_column = -1;
  };

  void fill_sparse(Block& block, const RowIndices& rows, const std::int32_t* numeric_index,
                   double* numeric_values, TaskState& state) {
    SlotWriter writer(*this, state, rows.index[0]);
    std::fill_n(numeric_values, rows.count * numeric_count_, 0.0);
    block.load(rows);
    for (Index i = 0; i < rows.count; ++i, numeric_values += numeric_count_, writer.end_row()) {
      const SparseRow row = block.entries(i);
      for (Index e = 0; e < row.size; ++e) {
        const Index j = row.columns[e];
        numeric_index[j] >= 0 ? void(numeric_values[numeric_index[j]] = row.values[e])
                              : writer.add(j, row.values[e]);
      }
    }
  }

  void fill_dense(DenseBlock& block, const RowIndices& rows, const std::uint64_t* indicator_mask,
                  double* numeric_values, TaskState& state) {
    SlotWriter writer(*this, state, rows.index[0]);
    const std::span<const std::int32_t> numeric_columns = schema_.numeric_columns;
    // Small chunks keep memory bandwidth saturated. Column-major arrays and short rows need whole blocks.
    const Index chunk_size = state.block_row_count > 32 ? state.block_row_count : 4, width = block.width();
    for (Index first = 0; first < rows.count; first += chunk_size) {
      block.load({rows.index + first, std::min(chunk_size, rows.count - first), chunk_size, true});
      for (Index i = 0; i < block.count(); ++i, writer.end_row()) {
        const double* const row = block.row(i);
        for (const Index j : numeric_columns) *numeric_values++ = row[j];
        for (Index base = 0; base < width; base += 64) {
          for (std::uint64_t bits = block.get_nonzero_mask(i, base) & indicator_mask[base >> 6]; bits;
               bits &= bits - 1)
            writer.add(base + std::countr_zero(bits), row[base + std::countr_zero(bits)]);
        }
      }
    }
  }

  Moments finish(std::vector<TaskState>& states) {
    Moments sums = Moments::Zero(column_count_, 2);
    const auto add = [&](Index j, double value, double multiplicity) {
      sums.row(j) += multiplicity * value * value * Eigen::Array2d(1, value * value).transpose();
    };
    std::vector<std::vector<OverflowEntries::Entry>> overflow_entries;
    for (TaskState& state : states) {
      for (Index j = 0; j < column_count_; ++j) {
        if (state.counts[j] > 0) add(j, schema_.indicator_values[j], state.counts[j]);
      }
      for (const auto [i, j, value] : state.overflow_entries) add(j, value, 1);
      for (Index a = 0; a < numeric_count_; ++a)
        sums.row(schema_.numeric_columns[a]) += state.numeric_sums.row(a);
      overflow_entries.push_back(std::move(state.overflow_entries));
    }
    overflow_entries_ = OverflowEntries(overflow_entries, row_count_);
    const bool all_ones = (schema_.indicator_values == 1).all();
    schema_.indicator_values.conservativeResizeLike(
        Array::Zero(all_ones ? 0 : column_count_ + schema_.slot_count));
    return sums / row_count_;
  }

  void read_numeric_values(const RowIndices& rows, double* __restrict to, Index stride) const override {
    if (numeric_view_) {
      numeric_view_->read(rows, to, stride);
      for (Index i = 0; i < rows.count; ++i) to[i * stride + numeric_count_] = 1;
      return;
    }
    const Index count = numeric_count_, vectorized_count = count / kLanes * kLanes;
    Pack lane_offset;
    for (int l = 0; l < kLanes; ++l) lane_offset[l] = static_cast<double>(vectorized_count + l - count);
    const Pack padding = lane_offset == 0.0 ? simd::broadcast(1) : Pack{};
    for (Index i = 0; i < rows.count; ++i, to += stride) {
      const double* const from = &numeric_values_[rows.index[i] * count];
      const double* const lookahead = &numeric_values_[rows.get_lookahead_row(i, kBlockRows) * count];
      for (Index a = 0; a < vectorized_count; a += kLanes) {
        __builtin_prefetch(lookahead + a);
        simd::store(to + a, simd::load(from + a));
      }
      __builtin_prefetch(lookahead + vectorized_count);
      __builtin_prefetch(lookahead + count - 1);
      simd::store(to + vectorized_count, lane_offset < 0.0 ? simd::load(from + vectorized_count) : padding);
    }
  }

  const std::int32_t* read_slots(const RowIndices& rows, std::int32_t* buffer) const override {
    const Index width = schema_.slot_count;
    if (rows.consecutive) {
      simd::prefetch(&slots_[(rows.index[0] + rows.count) * width], rows.lookahead_count * width);
      return &slots_[rows.index[0] * width];
    }
    for (Index i = 0; i < rows.count; ++i) {
      const std::int32_t* const lookahead = &slots_[rows.get_lookahead_row(i, kBlockRows) * width];
      __builtin_prefetch(lookahead);
      __builtin_prefetch(lookahead + width - 1);
      const std::int32_t* const from = &slots_[rows.index[i] * width];
      for (Index s = 0; s < width; s += kSlotChunkSize)
        simd::store(buffer + i * width + s, simd::load<SlotChunk>(from + s));
    }
    return buffer;
  }

  Index numeric_count_;
  std::optional<DenseMatrix> numeric_view_;
  Buffer<double> numeric_values_;
  Buffer<std::int32_t> slots_;
};

}  // namespace

Matrix::Prepared pack_mixed_matrix(const Matrix& x, double max_row_bytes, Executor& executor) {
  constexpr Index kScreeningSampleRows = 32;
  if (x.rows() < kMinPackedRows || x.columns() > x.rows()) return {};
  // A small sample rejects most matrices, at a fraction of the cost of the sample that finds rare indicators.
  if (compute_row_bytes(infer_schema(x, kScreeningSampleRows, executor).first) > 1.5 * max_row_bytes)
    return {};
  auto [schema, overflow_per_row] = infer_schema(x, std::clamp<Index>(x.rows() / 128, 256, 2048), executor);
  if (compute_row_bytes(schema) > max_row_bytes || overflow_per_row > 2 * kMaxOverflowPerRow) return {};
  auto matrix = std::make_unique<PackedMixedMatrix>(x, std::move(schema));
  std::optional<Moments> moments = matrix->fill(x, executor);
  if (!moments) return {};
  return {std::move(matrix), std::move(moments)};
}

}  // namespace fastsgd
