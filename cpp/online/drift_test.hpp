#pragma once

#include <array>

#include "base/types.hpp"

namespace fastsgd {

// A sequential test of whether a signal, one value per row, has a positive mean. Exponential windows of every
// length detect candidate changes. A candidate must be confirmed on later rows, so that neither a burst of
// outliers nor the maximum over many windows raises an alarm. Part of a learner's zero-initialized state.
class DriftTest {
 public:
  static constexpr double kBlockRowCount = 64;

  struct Alarm {
    double row_count;    // since the change, roughly
    double effect_size;  // the signal's squared mean over its mean square, in (0, 1]

    // The sample size at which the variance of `parameter_count` estimates is near the bias that was found.
    double get_matching_row_count(double parameter_count) const;
  };

  // `expected_square` is the signal's variance without drift, or 0 if unknown. It keeps the test valid for a
  // skewed signal, as in a run of rows without the rare class. Returns whether the block is complete.
  bool add(double signal, double expected_square = 0) {
    block_.add({1, signal, signal * signal, expected_square});
    return block_.row_count >= kBlockRowCount;
  }
  // An alarm resets the test.
  std::optional<Alarm> finish_block();
  bool has_candidate() const { return candidate_row_count_ > 0; }

 private:
  static constexpr int kWindowCount = 12;  // of 1, 2, 4, ... blocks

  struct Window {
    void add(const Window& other, double decay = 1) {
      row_count = decay * row_count + other.row_count;
      sum = decay * sum + other.sum;
      square_sum = decay * decay * square_sum + other.square_sum;
      expected_square_sum = decay * decay * expected_square_sum + other.expected_square_sum;
    }
    double get_z_score() const;

    double row_count;
    double sum;
    double square_sum;
    double expected_square_sum;
  };

  void find_candidate(const Window& block);

  Window block_;
  std::array<Window, kWindowCount> windows_;
  double candidate_row_count_;  // of the window that found a candidate, or 0
  double skipped_row_count_;
  Window confirmation_;
};

}  // namespace fastsgd
