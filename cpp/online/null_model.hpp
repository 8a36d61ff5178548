// The target statistics that the default penalty and the default epsilon depend on.
#pragma once

#include <array>

#include "online/learner.hpp"

namespace fastsgd {

// For a one-vs-rest problem whose class has `class_fraction` of the weight.
NullModel compute_class_null_model(const Loss& loss, double class_fraction);

// The moments of a regression's targets, and a weighted sample of them. Part of the stream's zero-initialized
// state.
class TargetStatistics {
 public:
  static constexpr Index kSampleSize = 1024;  // the median absolute deviation then has a standard error of 4%

  // `options.epsilon` is ignored under `has_default_epsilon`.
  void add(const ChunkTargets& chunk, LossOptions options, bool has_default_epsilon);
  double get_epsilon() const;
  const NullModel& get_null_model() const { return null_model_; }

 private:
  void add_to_moments(const ChunkTargets& chunk);
  void add_to_sample(const ChunkTargets& chunk);
  double compute_robust_scale(std::vector<double> sample) const;

  double weight_;
  double mean_;
  double variance_;
  NullModel null_model_;
  double draw_count_;
  double draw_count_at_refresh_;
  double distance_to_next_draw_;  // in units of the mean interval
  std::array<double, kSampleSize> sample_;
};

}  // namespace fastsgd
