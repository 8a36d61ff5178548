#pragma once

#include "base/random.hpp"

namespace fastsgd {

// Describes a set of row indices without storing them.
class Batch {
 public:
  Batch() = default;
  static Batch all(Index population_size) { return stratified(population_size, population_size, 0); }

  // One random row from each of `size` equal strata of the data. It needs no shuffle, reads memory in
  // ascending order, and is balanced even when the rows are sorted by label. With `run_length` > 1, that many
  // consecutive rows are taken from each of proportionally longer strata.
  static Batch stratified(Index population_size, Index size, std::uint64_t seed, Index run_length = 1) {
    Batch batch;
    batch.population_size_ = population_size;
    batch.size_ = std::min(size, population_size);
    batch.seed_ = seed;
    batch.run_length_ = run_length;
    return batch;
  }

  // The caller keeps the arrays alive. `row_factors` scales the weight of each row of the data.
  static Batch from_indices(std::span<const Index> rows, const double* row_factors = nullptr) {
    Batch batch;
    batch.row_factors_ = row_factors;
    batch.size_ = static_cast<Index>(rows.size());
    batch.indices_ = rows.data();
    return batch;
  }

  Index size() const { return size_; }
  const double* row_factors() const { return row_factors_; }
  bool is_full() const { return !indices_ && size_ == population_size_; }
  // An index list may have been overwritten, so it never compares equal.
  bool is_same_as(const Batch& other) const {
    return !indices_ && !other.indices_ && size_ == other.size_ &&
           (is_full() || (seed_ == other.seed_ && run_length_ == other.run_length_));
  }

  // Writes the row indices at positions [position, position + count).
  void get_row_indices(Index position, Index count, Index* rows) const {
    if (indices_) {
      std::copy_n(indices_ + position, count, rows);
    } else if (is_full()) {
      for (Index i = 0; i < count; ++i) rows[i] = position + i;
    } else if (run_length_ > 1) {
      const double stratum_size = static_cast<double>(population_size_) / size_;
      for (Index i = 0; i < count; ++i) {
        const Index offset = (position + i) % run_length_, first = position + i - offset,
                    length = std::min(run_length_, size_ - first);
        const double start =
            first * stratum_size + random_uniform(seed_, first) * length * (stratum_size - 1);
        rows[i] = std::min(static_cast<Index>(start) + offset, population_size_ - 1);
      }
    } else {
      const double stratum_size = static_cast<double>(population_size_) / size_;
      const Index last = population_size_ - 1;
      const std::uint64_t seed = seed_;
      for (Index i = 0; i < count; ++i) {
        const double real_index = (position + i + random_uniform(seed, position + i)) * stratum_size;
        rows[i] = std::min(static_cast<Index>(real_index), last);
      }
    }
  }

 private:
  Index population_size_ = 0;
  Index size_ = 0;
  Index run_length_ = 1;
  std::uint64_t seed_ = 0;
  const Index* indices_ = nullptr;
  const double* row_factors_ = nullptr;
};

}  // namespace fastsgd
