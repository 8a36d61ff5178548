#include "data/formats/dense.hpp"

#include "data/formats/dense_array.hpp"

#include <unistd.h>

#include <bit>
#include <map>
#include <numeric>

#include "data/gram.hpp"

namespace fastsgd {

using simd::kLanes;
using simd::load_as_doubles;
using simd::Pack;

namespace {

// Memory bandwidth stays saturated during computation only if a block is no larger than the queue of
// outstanding cache misses, and prefetches run well ahead of it. Blocks of 16 KB took 1.25 times as long.
constexpr Index kBlockBytes = 8192;
constexpr Index kPrefetchBytes = 12288;

// Every nonzero byte of a boolean array is true.
template <class T>
Pack load_entries(const char* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return simd::min(load_as_doubles<std::uint8_t>(from), simd::broadcast(1));
  } else {
    return load_as_doubles<T>(from);
  }
}

template <class T>
double load_entry(const char* from) {
  return std::is_same_v<T, bool> ? *from != 0 : static_cast<double>(simd::load<T>(from));
}

}  // namespace

template <class T>
void DenseMatrix::read_vectors(const DenseMatrix& x, const RowIndices& rows, double* __restrict to,
                               Index stride) {
  constexpr Index kItemSize = sizeof(T);
  const Index column_count = x.column_count_, row_stride = x.row_stride_, column_stride = x.column_stride_;
  const Index vectorized_count = column_count / kLanes * kLanes;
  const double* shift = x.shift_.data();
  const char* data = x.data_;
  if (x.is_row_major() && vectorized_count > 0) {
    const Index prefetch_distance = 1 + kPrefetchBytes / (column_count * kItemSize),
                indexed_distance = std::min(prefetch_distance, rows.lookahead_count);
    for (Index i = 0; i < rows.count; ++i, to += stride) {
      const char* row = data + rows.index[i] * row_stride;
      const char* next = rows.consecutive ? row + prefetch_distance * row_stride
                                          : data + rows.index[i + indexed_distance] * row_stride;
      const auto copy = [&](Index j) {
        __builtin_prefetch(next + j * kItemSize);
        simd::store(to + j, load_entries<T>(row + j * kItemSize) - simd::load(shift + j));
      };
      for (Index j = 0; j < vectorized_count; j += kLanes) copy(j);
      if (vectorized_count < column_count) copy(column_count - kLanes);
      __builtin_prefetch(next + column_count * kItemSize - 1);
    }
    return;
  }
  // Column by column. Consecutive rows of a column-major array are transposed one tile at a time.
  const bool uses_tiles = rows.consecutive && row_stride == kItemSize && vectorized_count > 0;
  const Index tiled_row_count = uses_tiles ? rows.count / kLanes * kLanes : 0;
  for (Index next = 0; uses_tiles && next < column_count; next += kLanes) {
    const Index j = std::min(next, column_count - kLanes);
    const Pack column_shift = simd::load(shift + j);
    for (Index i = 0; i < tiled_row_count; i += kLanes) {
      Pack tile[kLanes];
      for (int c = 0; c < kLanes; ++c) {
        const char* from = data + (rows.index[0] + i) * kItemSize + (j + c) * column_stride;
        __builtin_prefetch(from + rows.lookahead_count * kItemSize, 0, 2);
        tile[c] = load_entries<T>(from);
      }
      simd::transpose(tile);
      for (int r = 0; r < kLanes; ++r) simd::store(to + (i + r) * stride + j, tile[r] - column_shift);
    }
  }
  for (Index j = 0; j < column_count; ++j) {
    const char* column = data + j * column_stride;
    for (Index i = tiled_row_count; i < rows.count; ++i) {
      to[i * stride + j] = load_entry<T>(column + rows.index[i] * row_stride) - shift[j];
    }
  }
}

template <class T, bool Swapped>
void DenseMatrix::read_scalars(const DenseMatrix& x, const RowIndices& rows, double* to, Index stride) {
  for (Index i = 0; i < rows.count; ++i, to += stride) {
    const char* from = x.data_ + rows.index[i] * x.row_stride_;
    for (Index j = 0; j < x.column_count_; ++j, from += x.column_stride_) {
      auto bytes = simd::load<std::array<char, sizeof(T)>>(from);
      if (Swapped) std::ranges::reverse(bytes);
      to[j] = static_cast<double>(std::bit_cast<T>(bytes)) - x.shift_[j];
    }
  }
}

template <class T>
void DenseMatrix::choose_reader(bool is_swapped) {
  item_size_ = sizeof(T);
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, long double>) {
    reader_ = is_swapped ? read_scalars<T, true> : read_vectors<T>;
  } else {
    reader_ = is_swapped ? read_scalars<T, true> : read_scalars<T, false>;
  }
}

DenseMatrix::DenseMatrix(const void* data, const std::string& type, Index row_count, Index column_count,
                         Index row_stride, Index column_stride, bool is_on_disk)
    : DenseMatrixBase(row_count, column_count, 0),
      data_(static_cast<const char*>(data)),
      row_stride_(row_stride),
      column_stride_(column_stride),
      is_on_disk_(is_on_disk) {
  using M = DenseMatrix;
  static const std::map<std::string, void (M::*)(bool)> reader_selectors = {
      {sizeof(long double) == 16 ? "f16" : "f12", &M::choose_reader<long double>},
      {"f8", &M::choose_reader<double>},
      {"f4", &M::choose_reader<float>},
      {"f2", &M::choose_reader<Eigen::half>},
      {"i8", &M::choose_reader<std::int64_t>},
      {"i4", &M::choose_reader<std::int32_t>},
      {"i2", &M::choose_reader<std::int16_t>},
      {"i1", &M::choose_reader<std::int8_t>},
      {"u8", &M::choose_reader<std::uint64_t>},
      {"u4", &M::choose_reader<std::uint32_t>},
      {"u2", &M::choose_reader<std::uint16_t>},
      {"u1", &M::choose_reader<std::uint8_t>},
      {"b1", &M::choose_reader<bool>}};
  const bool is_swapped = type.ends_with('~');
  const auto found = reader_selectors.find(type.substr(0, type.size() - is_swapped));
  if (found == reader_selectors.end()) throw std::invalid_argument("X has the unsupported type " + type);
  (this->*found->second)(is_swapped);
  shift_.setZero(column_count);
}

// Advises the OS to read only the pages of `rows`. A page fault would also trigger a large readahead.
void DenseMatrix::prefetch_pages(std::span<const Index> rows) const {
  if (!is_on_disk_ || !is_row_major()) return;
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto first = reinterpret_cast<std::uintptr_t>(data_ + rows[i] * row_stride_) / page * page;
    while (i + 1 < rows.size() && rows[i + 1] == rows[i] + 1 && row_stride_ > 0) ++i;
    const auto last =
        reinterpret_cast<std::uintptr_t>(data_ + rows[i] * row_stride_ + column_count_ * item_size_);
    madvise(reinterpret_cast<void*>(first), last - first, MADV_WILLNEED);
  }
}

void DenseMatrix::read(const RowIndices& rows, double* to, Index stride) const {
  if (!rows.consecutive) prefetch_pages(std::span(rows.index, rows.count));
  reader_(*this, rows, to, stride);
}

DenseMatrix DenseMatrix::slice(Index first, Index count) const {
  DenseMatrix view = *this;
  view.data_ += first * column_stride_;
  view.column_count_ = count;
  view.shift_ = shift_.segment(first, count);
  return view;
}

Index DenseMatrix::get_block_row_count(Index output_count) const {
  if (is_on_disk_ && stride() <= 1024) return kBlockRows;  // fewer madvise calls
  // Column-major arrays need long contiguous reads.
  return std::max<Index>(DenseMatrixBase::get_block_row_count(output_count),
                         is_row_major() || stride() > 16384 ? 8 : 64);
}

double DenseMatrixBase::estimate_row_cycles(Index output_count) const {
  // Reading memory takes about a cycle for every 8 bytes, and a core does two vector FMAs in a cycle.
  return 6.0 * output_count + column_count_ * (std::max(0.4, item_size_ / 8.0) + 1.2 * output_count / kLanes);
}

Index DenseMatrixBase::get_block_row_count(Index output_count) const {
  const Index cached_row_count = kBlockBytes / (stride() * Index{sizeof(double)}) / 8 * 8;
  // With several outputs, more rows are needed to amortize loading the gradients.
  return std::clamp<Index>(cached_row_count, output_count > 1 && stride() <= 16384 ? 32 : 8, kBlockRows);
}

std::unique_ptr<Block> DenseMatrixBase::make_block() const { return std::make_unique<DenseBlock>(*this); }

DenseBlock::DenseBlock(Index column_count, Reader reader)
    : reader_(std::move(reader)),
      column_count_(column_count),
      width_(round_up(column_count, kLanes)),
      stride_(compute_padded_stride<double>(column_count)) {}

void DenseBlock::load(const RowIndices& rows) {
  count_ = rows.count;
  read(rows);
}

void DenseBlock::read(const RowIndices& rows) const {
  const Index required_size = round_up(count_, kLanes) * stride_;
  if (values_.size() < required_size) values_.assign_zeros(required_size);
  reader_(rows, values_.data(), stride_);
}

SparseRow DenseBlock::entries(Index i) const {
  if (column_indices_.empty()) {
    column_indices_.resize(column_count_);
    std::iota(column_indices_.begin(), column_indices_.end(), 0);
  }
  return {row(i), column_indices_.data(), column_count_};
}

template <int Outputs, bool Squared>
void DenseBlock::dot_rows(Index first, const double* w, double* z, Index z_stride) const {
  Pack sums[Outputs][kLanes] = {};
  const double* x = row(first);
  for (Index j = 0; j < width_; j += kLanes) {
    Pack coefficients[Outputs];
#pragma GCC unroll 8
    for (int k = 0; k < Outputs; ++k)
      coefficients[k] = Squared && !w ? simd::broadcast(1) : simd::load(w + k * stride_ + j);
#pragma GCC unroll 8
    for (int i = 0; i < kLanes; ++i) {
      const Pack entries = simd::load(x + i * stride_ + j);
#pragma GCC unroll 8
      for (int k = 0; k < Outputs; ++k)
        sums[k][i] += (Squared ? entries * entries : entries) * coefficients[k];
    }
  }
#pragma GCC unroll 8
  for (int k = 0; k < Outputs; ++k) simd::store(z + k * z_stride + first, simd::sum_each(sums[k]));
}

void DenseBlock::multiply(const double* w, Index output_count, double* z, Index stride) {
  for (Index i = 0; i < count_; i += kLanes) {
    for (Index k = 0; k < output_count;) {
      const Index chunk_size = output_count == 1 ? 1 : simd::choose_chunk_size(output_count - k, 3);
      simd::dispatch_constant<3>(
          chunk_size, [&](auto n) { dot_rows<n, false>(i, w + k * stride_, z + k * stride, stride); });
      k += chunk_size;
    }
  }
}

void DenseBlock::compute_squared_norms(const double* metric, double* norms) {
  for (Index i = 0; i < count_; i += kLanes) dot_rows<1, true>(i, metric, norms, 0);
}

void DenseBlock::add_rows(const double* r, Index output_count, double* g) {
  TileProduct<double>{r, kBlockRows, 1, row(0), stride_, count_, g, stride_}.add(output_count, width_);
}

void DenseBlock::multiply_row(Index i, const double* w, Index output_count, double* z) const {
  for (Index k = 0; k < output_count; ++k) z[k] = get_padded_row(i).dot(w + k * stride_);
}

void DenseBlock::add_row(Index i, const double* r, Index output_count, double* g) const {
  for (Index k = 0; k < output_count; ++k) {
    if (r[k] != 0) get_padded_row(i).add_to(g + k * stride_, r[k]);
  }
}

double DenseBlock::squared_norm(Index i) const { return get_padded_row(i).dot(row(i)); }

void DenseBlock::add_row_in_metric(Index i, const double* metric, const double* r, Index output_count,
                                   double* g) const {
  const double* const x = row(i);
  for (Index k = 0; k < output_count; ++k, g += stride_) {
    const double factor = r[k];
    for (Index j = 0; j < width_ && factor != 0; j += kLanes)
      simd::store(g + j, simd::load(g + j) + factor * (simd::load(x + j) * simd::load(metric + j)));
  }
}

double DenseBlock::squared_norm_in_metric(Index i, const double* metric) const {
  const double* const x = row(i);
  Pack sums[2] = {};
  for (Index j = 0; j < width_; j += kLanes) {
    sums[0] += simd::load(x + j) * simd::load(x + j) * simd::load(metric + j);
    std::swap(sums[0], sums[1]);
  }
  return simd::sum(sums[0] + sums[1]);
}

void DenseBlock::square_entries() {
  const Eigen::Map<const Array> loaded(row(0), count_ * stride_);
  values_.array().head(loaded.size()) = loaded.square();
}

void DenseBlock::add_to(Gram& gram, const double* weights) {
  for (Index i = 0; i < count_; ++i) gram.add_dense(row(i), weights[i]);
}

void DenseBlock::add_column_sums(const double* weights, const Array& shift, ColumnSums& sums) const {
  const double* const first = row(0);
  const auto add = [&](auto get_weight) {
    for (Index j = 0; j < width_; j += kLanes) {
      const Pack column_shift = simd::load(&shift[j]);
      Pack totals[4] = {};
      for (Index i = 0; i < count_; ++i) {
        const Pack x = simd::load(first + i * stride_ + j), weight = get_weight(i), square = weight * x * x;
        totals[0] += square;
        totals[1] += square * (x * x);
        totals[2] += weight * x;
        totals[3] += is_unshifted_zero(x, column_shift) ? weight : Pack{};
      }
      for (int p = 0; p < 4; ++p) simd::store(&sums(j, p), simd::load(&sums(j, p)) + totals[p]);
    }
  };
  weights ? add([=](Index i) { return simd::broadcast(weights[i]); })
          : add([](Index) { return simd::broadcast(1); });
}

void DenseBlock::add_moments(Moments& sums) const {
  for (Index j = 0; j < width_; j += kLanes) {
    Pack powers[2] = {};
    for (Index i = 0; i < count_; ++i) {
      const Pack entries = simd::load(row(i) + j);
      const Pack squares = entries * entries;
      powers[0] += squares;
      powers[1] += squares * squares;
    }
    for (int p = 0; p < 2; ++p) simd::store(&sums(j, p), simd::load(&sums(j, p)) + powers[p]);
  }
}

std::unique_ptr<Matrix> make_dense_matrix(const DenseArray& array) {
  return std::make_unique<DenseMatrix>(array.data, array.type, array.row_count, array.column_count,
                                       array.row_stride, array.column_stride, array.is_on_disk);
}

}  // namespace fastsgd
