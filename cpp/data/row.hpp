#pragma once

#include "base/simd.hpp"

namespace fastsgd {

// A row as a list of its entries.
struct SparseRow {
  const double* values;
  const std::int32_t* columns;
  Index size;

  // The row to prefetch. If unset, the entries that follow this row in memory are prefetched.
  struct {
    const double* values = nullptr;
    const std::int32_t* columns = nullptr;
    Index size = 0;
  } lookahead = {};

  void prefetch_lookahead(Index from = 0) const {
    for (Index e = from; lookahead.values && e < lookahead.size + 8; e += 8)
      prefetch_entry(lookahead.values + e, lookahead.columns + e);
  }

  // Calls visit(index in the row, column, value).
  template <class Visit>
  [[gnu::always_inline]] void for_each(Visit&& visit) const {
    const auto visit_at = [&, x = values, j = columns](Index e) { visit(e, j[e], x[e]); };
    const Index tail_begin = for_each_group([&](Index e, auto count) {
      for (int i = 0; i < count; ++i) visit_at(e + i);
    });
    for (Index e = tail_begin, end = size; e < end; ++e) visit_at(e);
  }

  // Here and in add_to, the last group is padded with the last entry: a remainder loop would be mispredicted.
  double dot(const double* w) const {
    prefetch_lookahead(size > kLongRowSize ? std::min(size - 8, lookahead.size) : 0);
    if (size == 0) return 0;
    double sums[4] = {};
    const auto add = [&](int i, double value, Index column) {
      double sum = sums[i % 4] + value * w[column];
      simd::keep_scalar(sum);
      sums[i % 4] = sum;
    };
    const Index tail_begin = for_each_group([&, x = values, j = columns](Index e, auto count) {
      for (int i = 0; i < count; ++i) add(i, x[e + i], j[e + i]);
    });
    static constexpr double kTailMask[] = {1, 1, 1, 1, 0, 0, 0};
    for (int i = 0; i < 4; ++i) {
      const Index e = std::min(tail_begin + i, size - 1);
      add(i, values[e] * kTailMask[4 - (size - tail_begin) + i], columns[e]);
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  // A row has no duplicate columns, so a group can be read before any of it is written.
  void add_to(double* __restrict w, double factor) const {
    if (size == 0) return;
    const auto add = [=, x = values, j = columns](auto count, auto get_index) {
      double sums[count()];
      for (int i = 0; i < count; ++i) sums[i] = w[j[get_index(i)]] + factor * x[get_index(i)];
      for (int i = 0; i < count; ++i) w[j[get_index(i)]] = sums[i];
    };
    const Index tail_begin =
        for_each_group([&](Index e, auto count) { add(count, [e](int i) { return e + i; }); });
    add(std::integral_constant<int, 4>(),
        [tail_begin, last = size - 1](int i) { return std::min(tail_begin + i, last); });
  }

 private:
  static constexpr Index kLongRowSize = 32;
  static constexpr Index kPrefetchDistance = 512;  // in entries

  // Calls visit(first entry, entry count as a constant) on all but the last one to four entries, and returns
  // the index of the first of those. Long rows prefetch explicitly, because the hardware prefetcher cannot
  // keep up with the cache misses of a long coefficient vector.
  template <class Visit>
  [[gnu::always_inline]] Index for_each_group(Visit&& visit) const {
    const Index end = size;
    Index e = 0;
    if (end > kLongRowSize) {
      const double* const next_values = lookahead.values ? lookahead.values : values + kPrefetchDistance;
      const std::int32_t* const next_columns =
          lookahead.values ? lookahead.columns : columns + kPrefetchDistance;
      for (const Index last = lookahead.values ? lookahead.size : size; e + 8 < end; e += 8) {
        prefetch_entry(next_values + std::min(e, last), next_columns + std::min(e, last));
        visit(e, std::integral_constant<int, 8>());
      }
    }
    for (; e + 4 < end; e += 4) visit(e, std::integral_constant<int, 4>());
    return e;
  }

  static void prefetch_entry(const double* value, const std::int32_t* column) {
    simd::prefetch(value);
    simd::prefetch(column);
  }
};

}  // namespace fastsgd
