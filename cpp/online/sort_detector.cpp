#include "online/sort_detector.hpp"

namespace fastsgd {
namespace {

// A class is absent after this many expected rows without an occurrence, which has the probability 6e-6 by
// chance.
constexpr double kAbsentRowCount = 12;
// Of all rows. Absent classes with a smaller fraction do not suppress drift detection, unless only one class
// remains.
constexpr double kMinAbsentFraction = 0.05;
// Two non-overlapping chunks may be a shift of the mean, and a few rows may be ordered by chance.
constexpr double kMinRunChunkCount = 3;
constexpr double kMinRunRowCount = 32;

}  // namespace

bool SortDetector::has_absent_classes() const {
  double absent_row_count = 0;
  int present_class_count = 0;
  for (Index bucket = 0; bucket < kBucketCount; ++bucket) {
    const double count = class_row_counts_[bucket], last_occurrence = last_occurrences_[bucket];
    if ((row_count_ - last_occurrence) * count > kAbsentRowCount * last_occurrence) {
      absent_row_count += count;
    } else {
      present_class_count += count > 0;
    }
  }
  return present_class_count < 2 || absent_row_count > kMinAbsentFraction * row_count_;
}

bool SortDetector::add_labels(const ChunkTargets& chunk) {
  row_count_ += chunk.row_count;
  std::array<Index, kBucketCount> counts{};
  chunk.for_each([&](double target, double) { ++counts[static_cast<Index>(target) & (kBucketCount - 1)]; });
  for (Index bucket = 0; bucket < kBucketCount; ++bucket) {
    class_row_counts_[bucket] += counts[bucket];
    if (counts[bucket] > 0) last_occurrences_[bucket] = row_count_;
  }
  // The chunk at the boundary between two classes contains both.
  const bool had_absent_classes = std::exchange(had_absent_classes_, has_absent_classes());
  return had_absent_classes || had_absent_classes_;
}

bool SortDetector::SortedRun::extend(bool is_in_order, double added_nonzero_count) {
  if (!is_in_order) *this = {.chunk_count = 0, .nonzero_count = 0, .was_interrupted = 1};
  ++chunk_count;
  nonzero_count += added_nonzero_count;
  return !was_interrupted || (chunk_count >= kMinRunChunkCount && nonzero_count >= kMinRunRowCount);
}

bool SortDetector::add_values(const ChunkTargets& chunk) {
  double min = kInfinity, max = -kInfinity, nonzero_count = 0;
  chunk.for_each([&](double target, double) {
    min = std::min(min, target);
    max = std::max(max, target);
    nonzero_count += target != 0;
  });
  const bool is_first = row_count_ == 0;
  const bool ascends = ascending_.extend(is_first || min >= previous_max_, nonzero_count),
             descends = descending_.extend(is_first || max <= previous_min_, nonzero_count);
  row_count_ += chunk.row_count;
  previous_min_ = min;
  previous_max_ = max;
  return !is_first && (ascends || descends);
}

}  // namespace fastsgd
