#pragma once

#include <array>

#include "online/learner.hpp"

namespace fastsgd {

// Detects a stream that is sorted by its targets. Such a stream resembles drift, but its early rows are as
// valid as its late ones. Part of the stream's zero-initialized state.
class SortDetector {
 public:
  // Both methods add a chunk, and return whether it belongs to a sorted run.
  // Sorted by class: classes that were frequent have stopped occurring.
  bool add_labels(const ChunkTargets& chunk);
  // Sorted by value: consecutive chunks do not overlap.
  bool add_values(const ChunkTargets& chunk);

 private:
  static constexpr Index kBucketCount = 32;  // a power of 2; classes beyond it share buckets

  // Consecutive chunks in one order.
  struct SortedRun {
    bool extend(bool is_in_order, double nonzero_count);

    double chunk_count;
    double nonzero_count;  // zeros tie too often to be evidence
    double was_interrupted;
  };

  bool has_absent_classes() const;

  double row_count_;
  std::array<double, kBucketCount> class_row_counts_;
  std::array<double, kBucketCount> last_occurrences_;  // row_count_ after the last chunk that had the class
  double had_absent_classes_;
  double previous_min_;
  double previous_max_;
  SortedRun ascending_;
  SortedRun descending_;
};

}  // namespace fastsgd
