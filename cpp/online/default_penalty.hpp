// The penalty of `alpha=None`: a weak prior of fixed strength on s_j w_j, where s_j is the scale of column j.
// Relative to the sum of the losses, it is
//
//   strength * sum_j [(1 - l1_ratio) (s_j w_j)^2 / 2 + l1_ratio * predictor_unit * |s_j w_j|].
#pragma once

#include "online/learner.hpp"

namespace fastsgd {

struct DefaultPenalty {
  // The variance of the linear predictor under the prior, times the null model's curvature.
  static constexpr double kPriorVariance = 16;

  // `entry_count` is the number of non-zeros in a row, which is sum_j variance_j / s_j^2.
  DefaultPenalty(const StreamOptions& options, const NullModel& null_model, double entry_count) {
    const double strength =
        options.has_default_penalty() * null_model.curvature * entry_count / kPriorVariance;
    l1 = strength * options.l1_ratio * null_model.predictor_unit;
    l2 = strength * (1 - options.l1_ratio);
  }

  double l1;  // multiplies s_j
  double l2;  // multiplies s_j^2
};

// A view of the running moments of each column's non-zero entries, in a learner's state.
class ColumnScales {
 public:
  static Index get_state_size(Index column_count) { return 2 + 3 * column_count; }

  ColumnScales(double* state, Index column_count)
      : totals_(*reinterpret_cast<Totals*>(state)),
        weights_(state + 2),
        means_(weights_ + column_count),
        squared_deviations_(means_ + column_count) {}

  // Welford's update, in O(entries).
  void add_row(const Example& row, double weight) const {
    totals_.weight += weight;
    totals_.entry_weight += row.sum([=, *this](Index, Index j, double x) {
      const double added_weight = x != 0 ? weight : 0.0, total_weight = weights_[j] + added_weight;
      const double deviation = x - means_[j], fraction = added_weight / std::max(total_weight, 1e-300);
      squared_deviations_[j] += weights_[j] * fraction * deviation * deviation;
      means_[j] += fraction * deviation;
      weights_[j] = total_weight;
      return added_weight;
    });
  }

  // The variance over the fraction of non-zeros: the variance itself for a column with no zeros, and nearly
  // the mean square of the non-zeros for a sparse one.
  double get_squared_scale(Index j) const {
    const double zero_weight = totals_.weight - weights_[j];
    return squared_deviations_[j] / std::max(weights_[j], 1e-300) +
           zero_weight / std::max(totals_.weight, 1e-300) * means_[j] * means_[j];
  }
  double get_mean_entry_count() const { return totals_.entry_weight / std::max(totals_.weight, 1e-300); }

 private:
  struct Totals {
    double weight;
    double entry_weight;
  };

  Totals& totals_;
  double* weights_;
  double* means_;
  double* squared_deviations_;  // weighted sums of squared deviations
};

}  // namespace fastsgd
