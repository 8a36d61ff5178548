#pragma once

#include "online/drift_test.hpp"
#include "online/row_statistics.hpp"

namespace fastsgd {

// The long-run mean square of the rows' weighted derivatives. A window's own mean square is much too small
// when the window has no row from the tail of a skewed distribution, such as a rare class, and a DriftTest
// would then raise a false alarm. Part of a learner's zero-initialized state.
class DerivativeVariance {
 public:
  // Which rows count as observations of the tail.
  enum class Evidence { kAnyRow, kPositiveTarget, kBoundedDerivative };
  static Evidence choose_evidence(const StreamOptions& options, const Loss& loss) {
    return options.is_classification || loss.traits().is_nonsmooth ? Evidence::kBoundedDerivative
           : loss.traits().is_translation_invariant                ? Evidence::kAnyRow
                                                                   : Evidence::kPositiveTarget;
  }

  void add(const Example& row, double derivative, Evidence evidence) {
    block_square_sum_ += row.weight * derivative * row.weight * derivative;
    if (is_known()) return;
    event_count_ += evidence == Evidence::kBoundedDerivative
                        ? std::abs(derivative)
                        : evidence == Evidence::kAnyRow || row.target > 0;
  }
  void finish_block() {
    double block_mean = std::exchange(block_square_sum_, 0) / DriftTest::kBlockRowCount;
    if (is_known() && mean_square_ > 0) block_mean = std::min(block_mean, kMaxGrowth * mean_square_);
    update_recent_mean(mean_square_, row_count_, block_mean, DriftTest::kBlockRowCount);
  }

  bool is_known() const { return event_count_ >= kMinEventCount; }
  double get_mean_square() const { return mean_square_; }

 private:
  static constexpr double kMinEventCount = 24;
  // Maximum ratio of a block's mean square to the long-run one, so that one outlier does not disable the
  // test.
  static constexpr double kMaxGrowth = 1e3;

  double event_count_;
  double block_square_sum_;
  double row_count_;
  double mean_square_;
};

}  // namespace fastsgd
