#include "online/loss_monitor.hpp"

namespace fastsgd {
namespace {

// Of the correlation between predictors and targets. It equals a correlation of 0.1 over the 384 rows of the
// shortest confirmation.
constexpr double kMinCorrelationZScore = 2;

}  // namespace

void LossMonitor::add_to_moments(const Loss& loss, const StreamOptions& options, const Example& row,
                                 double predictor) {
  // The negative derivative at a predictor of 0 is a proxy for the target: it has the class's sign, and
  // accounts for the offset.
  const double target = loss.traits().is_translation_invariant ? row.target - row.offset
                        : options.is_classification ? -loss.evaluate_row(row.target, row.offset).derivative
                                                    : row.target * std::exp(-row.offset);
  Moments& moments = moments_;
  const double fraction = row.weight / (moments.weight + row.weight), weight = moments.weight * fraction;
  const double predictor_deviation = predictor - moments.predictor_mean,
               target_deviation = target - moments.target_mean;
  ++moments.row_count;
  moments.weight += row.weight;
  moments.predictor_mean += fraction * predictor_deviation;
  moments.target_mean += fraction * target_deviation;
  moments.predictor_deviations += weight * predictor_deviation * predictor_deviation;
  moments.target_deviations += weight * target_deviation * target_deviation;
  moments.cross_deviations += weight * predictor_deviation * target_deviation;
}

std::optional<LossMonitor::Drift> LossMonitor::finish_block(double entry_count) {
  const double block_mean = std::exchange(block_loss_, 0) / std::exchange(block_weight_, 0);
  if (row_count_ == 0) increase_test_ = {};
  if (!derivative_variance_.is_known()) comparison_test_ = {};
  const std::optional<DriftTest::Alarm> increase_alarm = increase_test_.finish_block(),
                                        comparison_alarm = comparison_test_.finish_block();
  if (increase_alarm || comparison_alarm) {
    const Moments moments = moments_;
    const double max_cross_deviations =
        std::sqrt(moments.predictor_deviations) * std::sqrt(moments.target_deviations);
    return Drift{.kept_row_count = increase_alarm ? increase_alarm->row_count
                                                  : comparison_alarm->get_matching_row_count(entry_count),
                 .has_loss_increased = increase_alarm.has_value(),
                 .is_model_obsolete = moments.cross_deviations * std::sqrt(moments.row_count) <
                                      kMinCorrelationZScore * max_cross_deviations,
                 .mean_predictor = moments.predictor_mean};
  }
  if (!has_candidate()) moments_ = {};
  // A candidate is confirmed against the mean from before it.
  if (!increase_test_.has_candidate() && std::isfinite(block_mean))
    update_recent_mean(mean_loss_, row_count_, block_mean, DriftTest::kBlockRowCount);
  return {};
}

}  // namespace fastsgd
