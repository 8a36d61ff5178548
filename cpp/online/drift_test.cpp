#include "online/drift_test.hpp"

namespace fastsgd {
namespace {

// In standard deviations. With these, over 290 of 300 random stationary streams ended within 0.1% of the
// held-out loss that they reach with no test.
constexpr double kCandidateZScore = 4.5;
constexpr double kConfirmationZScore = 2.5;
// Rows between a candidate and its confirmation. With one block to find it, a burst of 320 rows is ignored.
constexpr double kSkippedRowCount = 256;
constexpr double kMinConfirmationRowCount = 128;
// Rows to keep for each parameter, at an effect size of 1. Bias and variance are equal at 1; half of that
// allows for the drift that continues until the next alarm.
constexpr double kRowsPerParameter = 0.5;

}  // namespace

double DriftTest::Alarm::get_matching_row_count(double parameter_count) const {
  return parameter_count * std::max(kRowsPerParameter / effect_size, 2.0);
}

double DriftTest::Window::get_z_score() const {
  return sum > 0 ? sum / std::sqrt(std::max(square_sum, expected_square_sum)) : 0;
}

void DriftTest::find_candidate(const Window& block) {
  double max_z_score = kCandidateZScore, rate = 1;
  for (Window& window : windows_) {
    window.add(block, 1 - rate);
    rate /= 2;
    if (const double z_score = window.get_z_score(); z_score > max_z_score) {
      max_z_score = z_score;
      candidate_row_count_ = window.row_count;
    }
  }
}

std::optional<DriftTest::Alarm> DriftTest::finish_block() {
  const Window block = std::exchange(block_, {});
  if (!std::isnormal(block.square_sum + block.expected_square_sum) && block.sum != 0) return {};  // overflow
  if (!has_candidate()) {
    find_candidate(block);
    return {};
  }
  if (skipped_row_count_ < kSkippedRowCount) {
    skipped_row_count_ += block.row_count;
    return {};
  }
  confirmation_.add(block);
  if (confirmation_.row_count < std::max(kMinConfirmationRowCount, candidate_row_count_ / 2)) return {};
  const double z_score = confirmation_.get_z_score();
  const Alarm alarm{candidate_row_count_ + confirmation_.row_count,
                    z_score * z_score / confirmation_.row_count};
  *this = {};
  return z_score > kConfirmationZScore ? std::optional(alarm) : std::nullopt;
}

}  // namespace fastsgd
