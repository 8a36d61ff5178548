#pragma once

#include "online/derivative_variance.hpp"

namespace fastsgd {

// Detects drift from each row's loss before its step, in O(1) per row, for learners that store no gradient of
// earlier rows to compare with. Part of a learner's zero-initialized state.
class LossMonitor {
 public:
  // The comparison of the model with an alternative that is better only under drift.
  struct Comparison {
    double improvement;           // the model's loss minus the alternative's
    double predictor_difference;  // between the two linear predictors
    double derivative;
  };
  struct Drift {
    double kept_row_count;
    bool has_loss_increased;
    bool is_model_obsolete;  // its predictions no longer correlate with the targets
    double mean_predictor;   // excluding the offset
  };

  void add_comparison(const Example& row, const Comparison& comparison,
                      DerivativeVariance::Evidence evidence) {
    derivative_variance_.add(row, comparison.derivative, evidence);
    if (comparison_test_.add(row.weight * comparison.improvement, derivative_variance_.get_mean_square() *
                                                                      comparison.predictor_difference *
                                                                      comparison.predictor_difference))
      derivative_variance_.finish_block();
  }
  // `predictor` excludes the offset. Returns whether the block is complete.
  bool add_loss(const Loss& loss, const StreamOptions& options, const Example& row, double predictor,
                double value) {
    block_weight_ += row.weight;
    block_loss_ += row.weight * value;
    if (has_candidate()) add_to_moments(loss, options, row, predictor);
    return increase_test_.add(row.weight * (value - mean_loss_));
  }
  // `entry_count` is the number of non-zeros in a typical row.
  std::optional<Drift> finish_block(double entry_count);

 private:
  // Of the predictors and the targets since a test found a candidate.
  struct Moments {
    double row_count;
    double weight;
    double predictor_mean;
    double target_mean;
    double predictor_deviations;
    double target_deviations;
    double cross_deviations;
  };

  bool has_candidate() const { return increase_test_.has_candidate() || comparison_test_.has_candidate(); }
  void add_to_moments(const Loss& loss, const StreamOptions& options, const Example& row, double predictor);

  double block_weight_;
  double block_loss_;
  double row_count_;
  double mean_loss_;
  Moments moments_;
  DerivativeVariance derivative_variance_;
  DriftTest increase_test_;
  DriftTest comparison_test_;
};

}  // namespace fastsgd
