#include "data/formats/quantized.hpp"

#include <bit>

#include "data/formats/overflow_entries.hpp"
#include "data/row_blocks.hpp"

namespace fastsgd {
namespace {

using simd::kLanes;
using simd::Pack;

constexpr double kMaxCode = 255;
// Quantization may change an entry by the smaller of these two tolerances. The second preserves small values
// in a column with huge ones.
constexpr double kRangeTolerance = 0x1p-50;  // relative to the column's range
// Relative to the entry. After centering, one step has the rounding error of the whole range.
constexpr double kEntryTolerance = 0x1p-42;
constexpr double kMaxOverflowFraction = 1.0 / 200;  // of the entries

// Entry = (code - zero_point) * step. An overflow entry has code = zero_point. Each array is padded to whole
// vectors.
struct Quantization {
  Array zero_point;
  Array step;
  Array range;  // of the sample, extended to include 0
};

// Estimates each column's step from a sample of `count` rows, by Euclid's algorithm.
std::optional<Quantization> estimate_quantization(const DenseMatrixBase& x, Index count) {
  const Index width = round_up(x.columns(), kLanes);
  std::vector<Index> rows(count);
  Batch::stratified(x.rows(), count, 0).get_row_indices(0, count, rows.data());
  Eigen::ArrayXXd sample = Eigen::ArrayXXd::Zero(width, count);
  x.read(RowIndices{rows.data(), count}, sample.data(), width);

  Quantization quantization{Array(width), Array(width), Array(width)};
  std::vector<double> steps;
  Index unquantizable_count = 0;
  for (Index j = 0; j < width; j += kLanes) {
    const auto value = [&](Index i) { return simd::load(&sample(j, i)); };
    Pack low{}, high{};
    for (Index i = 0; i < count; ++i) {
      low = simd::min(low, value(i));
      high = simd::max(high, value(i));
    }
    const Pack range = high - low;
    Pack step = range, inverse = 1.0 / step;
    for (int pass = 0; pass < 4; ++pass) {
      for (Index i = 0; i < count; ++i) {
        const Pack remainder = simd::abs(value(i) - step * simd::round(value(i) * inverse));
        const auto should_refine = remainder > range / (4 * kMaxCode) && step * (kMaxCode + 1) > range;
        if (simd::get_nonzero_mask(should_refine ? remainder : Pack{}))
          inverse = 1.0 / (step = should_refine ? remainder : step);
      }
    }
    const Pack codes = simd::round(range * inverse);
    simd::store(&quantization.zero_point[j], -low);
    simd::store(&quantization.step[j], range > 0.0 ? range / codes : Pack{});
    simd::store(&quantization.range[j], range);
    for (int l = 0; l < kLanes; ++l) {
      unquantizable_count += range[l] != 0 && !(codes[l] <= kMaxCode);
      if (quantization.step[j + l] > 0) steps.push_back(quantization.step[j + l]);
    }
    if (unquantizable_count > kMaxOverflowFraction * x.columns()) return std::nullopt;
  }
  if (steps.empty()) return std::nullopt;

  // The sample has too few nonzeros of a sparse column, which usually has the same step as the others.
  std::ranges::nth_element(steps, steps.begin() + steps.size() / 2);
  const double median_step = steps[steps.size() / 2];
  for (Index j = 0; j < x.columns(); ++j) {
    const double multiple = quantization.step[j] / median_step;
    if (std::abs(multiple - std::round(multiple)) < 1e-9 &&
        quantization.range[j] < (kMaxCode + 0.5) * median_step)
      quantization.step[j] = median_step;
  }
  quantization.zero_point = (quantization.step > 0)
                                .select((quantization.zero_point / quantization.step).round(), 0.0)
                                .min(kMaxCode);
  return quantization;
}

class QuantizedMatrix final : public DenseMatrixBase {
 public:
  QuantizedMatrix(const DenseMatrixBase& x, Quantization quantization)
      : DenseMatrixBase(x.rows(), x.columns(), 1),
        width_(quantization.step.size()),
        quantization_(std::move(quantization)),
        codes_(row_count_ * width_) {
    shift_ = x.shift();
  }

  // Returns the moments, or nullopt if there are too many overflow entries.
  std::optional<Moments> fill(const DenseMatrix& x, Executor& executor) {
    const int task_count = executor.choose_task_count(row_count_ * x.estimate_row_cycles(1));
    std::vector<std::vector<OverflowEntries::Entry>> task_overflow(task_count);
    std::vector<Moments> sums(task_count);
    const Array inverse = (quantization_.step > 0).select(quantization_.step.inverse(), 0.0);
    executor.run(task_count, [&](int task_index) {
      DenseBlock block(x);
      Moments task_sums = Moments::Zero(width_, 2);
      std::vector<OverflowEntries::Entry> overflow_entries;
      const Index start = get_task_begin(row_count_, task_index, task_count);
      bool exceeds_limit = false;
      for_each_row_block(
          Batch::all(row_count_), task_index, task_count, x.get_block_row_count(1), executor,
          [&](Index first, const RowIndices& rows) {
            exceeds_limit |= std::ssize(overflow_entries) >
                             kMaxOverflowFraction * column_count_ * (first - start + 0.1 * row_count_);
            if (exceeds_limit) return;
            // A long row is encoded while the next is prefetched.
            for (Index i = 0, chunk_size = x.get_block_row_count(1) > 8 ? rows.count : 1; i < rows.count;
                 ++i) {
              if (i % chunk_size == 0) block.load({rows.index + i, chunk_size, chunk_size, true});
              encode(x, block.row(i % chunk_size), first + i, inverse.data(), task_sums, overflow_entries);
            }
          });
      task_overflow[task_index] = std::move(overflow_entries);
      if (!exceeds_limit) sums[task_index] = std::move(task_sums);
    });
    Moments total = Moments::Zero(column_count_, 2);
    for (const Moments& task_sums : sums) {
      if (task_sums.size() == 0) return std::nullopt;
      total += task_sums.topRows(column_count_);
    }
    overflow_entries_ = OverflowEntries(task_overflow, row_count_);
    return total / row_count_;
  }

  void read(const RowIndices& rows, double* __restrict to, Index stride) const override {
    const double *const zero_point = quantization_.zero_point.data(), *const step = quantization_.step.data();
    const Index width = width_;
    for (Index i = 0; i < rows.count; ++i, to += stride) {
      const std::uint8_t* const codes = &codes_[rows.index[i] * width];
      const std::uint8_t* const lookahead = &codes_[rows.get_lookahead_row(i, 4 + 4096 / width) * width];
      simd::prefetch(lookahead, width + 63);
      for (Index j = 0; j < width; j += kLanes)
        simd::store(to + j, (simd::load_as_doubles<std::uint8_t>(codes + j) - simd::load(zero_point + j)) *
                                simd::load(step + j));
      for (const OverflowEntries::Entry& entry : overflow_entries_.get_row(rows.index[i]))
        to[entry.column] = entry.value;
    }
  }

  Index get_block_row_count(Index output_count) const override {
    return std::max(DenseMatrixBase::get_block_row_count(output_count),
                    std::min<Index>(16384 / width_ / 8 * 8, 64));
  }
  std::unique_ptr<Block> make_block() const override { return std::make_unique<QuantizedBlock>(*this); }

 private:
  // With one output, the kernels read the codes directly.
  class QuantizedBlock final : public DenseBlock {
   public:
    explicit QuantizedBlock(const QuantizedMatrix& x)
        : DenseBlock(x),
          x_(x),
          zero_point_(x.quantization_.zero_point.data()),
          step_(x.quantization_.step.data()) {}

    void load(const RowIndices& rows) override {
      defer(rows_ = rows);
      for (Index i = 0; i < round_up(rows.count, 8); ++i) {
        codes_[i] = &x_.codes_[rows.index[std::min(i, rows.count - 1)] * width()];
        lookahead_codes_[i] = &x_.codes_[rows.get_lookahead_row(std::min(i, rows.count - 1), 8) * width()];
      }
    }

    void multiply(const double* w, Index output_count, double* z, Index stride) override {
      if (output_count > 1 || !is_deferred()) return DenseBlock::multiply(w, output_count, z, stride);
      for (Index first = 0; first < count(); first += kLanes) {
        Pack sums[kLanes] = {};
        for (Index j = 0; j < width(); j += kLanes) {
          __builtin_prefetch(lookahead_codes_[first + j / kLanes % kLanes] + j);
          const Pack zero_point = simd::load(zero_point_ + j),
                     factor = simd::load(w + j) * simd::load(step_ + j);
#pragma GCC unroll 8
          for (int i = 0; i < kLanes; ++i) sums[i] += factor * load_levels(first + i, j, zero_point);
        }
        simd::store(z + first, simd::sum_each(sums));
      }
      for (Index i = 0; i < count(); ++i) z[i] += dot_overflow_entries(i, w);
    }

    void add_rows(const double* r, Index output_count, double* g) override {
      if (output_count > 1 || !is_deferred()) return DenseBlock::add_rows(r, output_count, g);
      for (Index first = 0; first < count(); first += 8) {
        double factors[8];
        for (int i = 0; i < 8; ++i) factors[i] = first + i < count() ? r[first + i] : 0;
        for (Index j = 0, end = width(); j < end; j += kLanes) {
          const Pack zero_point = simd::load(zero_point_ + j);
          Pack sum{};
#pragma GCC unroll 8
          for (int i = 0; i < 8; ++i) sum += factors[i] * load_levels(first + i, j, zero_point);
          simd::store(g + j, simd::load(g + j) + sum * simd::load(step_ + j));
        }
      }
      for (Index i = 0; i < count(); ++i) add_overflow_entries(i, r[i], g);
    }

    void multiply_row(Index i, const double* w, Index output_count, double* z) const override {
      if (output_count > 1 || !is_deferred()) return DenseBlock::multiply_row(i, w, output_count, z);
      simd::prefetch(lookahead_codes_[i], width() + 63);
      Pack sums[2] = {};
      for (Index j = 0; j < width(); j += kLanes) {
        sums[0] +=
            load_levels(i, j, simd::load(zero_point_ + j)) * (simd::load(w + j) * simd::load(step_ + j));
        std::swap(sums[0], sums[1]);
      }
      *z = simd::sum(sums[0] + sums[1]) + dot_overflow_entries(i, w);
    }

    void add_row(Index i, const double* r, Index output_count, double* g) const override {
      if (output_count > 1 || !is_deferred()) return DenseBlock::add_row(i, r, output_count, g);
      const double factor = *r, *const zero_point = zero_point_, *const step = step_;
      const std::uint8_t* const codes = codes_[i];
      for (Index j = 0, end = width(); j < end; j += kLanes) {
        const Pack levels = simd::load_as_doubles<std::uint8_t>(codes + j) - simd::load(zero_point + j);
        simd::store(g + j, simd::load(g + j) + levels * (factor * simd::load(step + j)));
      }
      add_overflow_entries(i, factor, g);
    }

   private:
    Pack load_levels(Index i, Index j, Pack zero_point) const {
      return simd::load_as_doubles<std::uint8_t>(codes_[i] + j) - zero_point;
    }
    double dot_overflow_entries(Index i, const double* w) const {
      double sum = 0;
      for (const OverflowEntries::Entry& entry : x_.overflow_entries_.get_row(rows_.index[i]))
        sum += entry.value * w[entry.column];
      return sum;
    }
    void add_overflow_entries(Index i, double factor, double* g) const {
      for (const OverflowEntries::Entry& entry : x_.overflow_entries_.get_row(rows_.index[i]))
        g[entry.column] += factor * entry.value;
    }

    const QuantizedMatrix& x_;
    const double* zero_point_;
    const double* step_;
    RowIndices rows_{};
    const std::uint8_t* codes_[kBlockRows];
    const std::uint8_t* lookahead_codes_[kBlockRows];
  };

  void encode(const DenseMatrix& x, const double* values, Index row, const double* inverse, Moments& sums,
              std::vector<OverflowEntries::Entry>& overflow_entries) {
    const double *const zero_point = quantization_.zero_point.data(), *const step = quantization_.step.data(),
                        *const range = quantization_.range.data();
    double *const second = &sums(0, 0), *const fourth = &sums(0, 1);
    std::uint8_t* const codes = &codes_[row * width_];
    for (Index j = 0, width = width_; j < width; j += kLanes) {
      x.prefetch(row + 3, j);  // keeps memory busy between the loads of two rows
      const Pack value = simd::load(values + j), square = value * value, magnitude = simd::abs(value);
      const Pack code =
          simd::clamp(simd::round(value * simd::load(inverse + j)) + simd::load(zero_point + j), 0, kMaxCode);
      simd::store_as_bytes(codes + j, code);
      simd::store(second + j, simd::load(second + j) + square);
      simd::store(fourth + j, simd::load(fourth + j) + square * square);
      const Pack error = simd::abs(value - (code - simd::load(zero_point + j)) * simd::load(step + j));
      const Pack tolerance =
          simd::min(kRangeTolerance * (magnitude + simd::load(range + j)), kEntryTolerance * magnitude);
      for (unsigned overflow_mask = simd::get_greater_mask(error, tolerance); overflow_mask;
           overflow_mask &= overflow_mask - 1) [[unlikely]] {
        const Index column = j + std::countr_zero(overflow_mask);
        codes[column] = static_cast<std::uint8_t>(zero_point[column]);
        overflow_entries.push_back({row, static_cast<std::int32_t>(column), values[column]});
      }
    }
  }

  Index width_;
  Quantization quantization_;
  Buffer<std::uint8_t> codes_;
  OverflowEntries overflow_entries_;
};

}  // namespace

Matrix::Prepared pack_quantized_matrix(const DenseMatrix& x, Executor& executor) {
  // A small sample rejects continuous data cheaply.
  constexpr Index kScreeningSampleRows = 8, kSampleRows = 256;
  std::optional<Quantization> quantization = estimate_quantization(x, kScreeningSampleRows);
  if (quantization) quantization = estimate_quantization(x, kSampleRows);
  if (!quantization) return {};
  auto matrix = std::make_unique<QuantizedMatrix>(x, std::move(*quantization));
  std::optional<Moments> moments = matrix->fill(x, executor);
  if (!moments) return {};
  return {std::move(matrix), std::move(moments)};
}

}  // namespace fastsgd
