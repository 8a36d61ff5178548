#pragma once

#include <deque>

#include "base/simd.hpp"
#include "data/dataset.hpp"

namespace fastsgd {

// A subset of the columns of X, packed for coordinate descent. They are used only for a Hessian, so single
// precision suffices. The rows are split into bands, each of which one thread can keep in cache and index
// with 16 bits.
class PackedColumns {
 public:
  // A column's entries in one band, divided by the column's scale. Vector arguments start at the band's first
  // row.
  struct Segment {
    const std::uint16_t* rows;
    const float* values;
    Index size;

    template <class T>
    T dot(const T* v) const {
      T a = 0, b = 0, c = 0, d = 0;
      const auto add = [&](T& sum, Index e) { simd::keep_scalar(sum += values[e] * v[rows[e]]); };
      Index e = 0;
      for (; e + 8 <= size; e += 8) {
        prefetch(e + kPrefetchDistance);
        add(a, e), add(b, e + 1), add(c, e + 2), add(d, e + 3);
        add(a, e + 4), add(b, e + 5), add(c, e + 6), add(d, e + 7);
      }
      for (; e < size; ++e) add(a, e);
      return (a + b) + (c + d);
    }
    // The sums of weight * value and of weight * value^2.
    std::pair<double, double> compute_moments(const double* weight) const {
      using Pair = simd::VectorOf<double, 16>::type;
      Pair first{}, second{};
      Index e = 0;
      for (; e + 2 <= size; e += 2) {
        prefetch(e + kPrefetchDistance);
        const Pair value{values[e], values[e + 1]},
            product = value * Pair{weight[rows[e]], weight[rows[e + 1]]};
        first += product;
        second += product * value;
      }
      const double value = e < size ? values[e] : 0, product = e < size ? value * weight[rows[e]] : 0;
      return {first[0] + first[1] + product, second[0] + second[1] + product * value};
    }
    void add_to(float* __restrict v, float factor) const {
      const Segment copy = *this;
      Index e = 0;
      for (; e + 8 <= copy.size; e += 8) {
        copy.prefetch(e + kPrefetchDistance);
#pragma GCC unroll 8
        for (Index i = e; i < e + 8; ++i) v[copy.rows[i]] += factor * copy.values[i];
      }
      for (; e < copy.size; ++e) v[copy.rows[e]] += factor * copy.values[e];
    }
    // Active segments are not contiguous in memory, so each is prefetched shortly before use.
    void prefetch_start() const {
      for (Index e = 0; e < kPrefetchDistance; e += 16) prefetch(std::min(e, size));
    }
    void prefetch(Index e) const {
      simd::prefetch(values + e);
      simd::prefetch(rows + e);
    }
    static constexpr Index kPrefetchDistance = 128;  // in entries
  };
  struct Column {
    const Segment* segments;  // one for each band
    double scale;
    Index size;
  };

  explicit PackedColumns(Dataset& data);

  Index bands() const { return band_count_; }
  Index get_band_begin(Index band) const { return get_task_begin(data_.rows(), band, band_count_); }
  bool empty() const { return columns_.empty(); }
  bool contains(Index column) const { return slots_[column] >= 0; }
  const Column& operator[](Index column) const { return columns_[slots_[column]]; }
  // Packs those of `requested_columns` that are not packed yet.
  void add(std::vector<Index> requested_columns);

  // Calls visit(row, value) for each of a column's entries.
  template <class Visit>
  void for_each_entry(const Column& column, Visit&& visit) const {
    for (Index band = 0; band < band_count_; ++band) {
      const auto [rows, values, size] = column.segments[band];
      for (Index e = 0, first = size > 0 ? get_band_begin(band) : 0; e < size; ++e)
        visit(first + rows[e], values[e]);
    }
  }

 private:
  struct Storage {
    Buffer<std::uint16_t> rows;
    Buffer<float> values;
  };
  struct PackRequest;
  Storage pack_band(const PackRequest& request, Index band, Segment* segments);

  Dataset& data_;
  Index band_count_;
  std::vector<std::int32_t> slots_;
  std::vector<Column> columns_;
  std::deque<std::vector<Segment>> segments_;
  std::deque<Storage> storage_;
};

}  // namespace fastsgd
