#include "online/null_model.hpp"

#include "base/random.hpp"
#include "online/row_statistics.hpp"

namespace fastsgd {
namespace {

constexpr double kEpsilonPerScale = 0.1;
constexpr double kScalePerMedianDeviation = 1.4826;  // the standard deviation, for normal targets
constexpr double kRefreshFraction = 0.125;           // of the sample is replaced between refreshes

double select_quantile(std::vector<double>& values, double quantile) {
  const auto nth = values.begin() + static_cast<Index>(quantile * (values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

// mean derivative^2 / (2 mean loss), which is 1 for squared error and is also defined for a piecewise-linear
// loss.
double compute_residual_curvature(const Loss& loss, std::span<const double> targets, double prediction) {
  double square_sum = 0, loss_sum = 0;
  for (const double target : targets) {
    const auto [value, derivative] = loss.evaluate_row(target, prediction);
    square_sum += derivative * derivative;
    loss_sum += value;
  }
  return loss_sum > 0 ? square_sum / (2 * loss_sum) : 0;
}

}  // namespace

NullModel compute_class_null_model(const Loss& loss, double class_fraction) {
  // Under the hinge, the smaller class has the derivative 1 and the loss 2, and the larger has 0 for both.
  const double curvature = loss.traits().has_unattained_infimum
                               ? class_fraction * std::max(1 - class_fraction, 0.0)
                           : loss.traits().is_nonsmooth ? 0.25
                                                        : loss.smoothness(1);
  return {.curvature = curvature, .predictor_unit = 1, .mean_target = 0};
}

double TargetStatistics::get_epsilon() const { return kEpsilonPerScale * null_model_.predictor_unit; }

void TargetStatistics::add_to_moments(const ChunkTargets& chunk) {
  if (weight_ == 0)
    chunk.for_each([&](double target, double) { mean_ = target; });  // constant targets stay exact
  double sum = 0, square_sum = 0;
  chunk.for_each([&, mean = mean_](double target, double weight) {
    sum += weight * (target - mean);
    square_sum += weight * (target - mean) * (target - mean);
  });
  const double previous_weight = std::exchange(weight_, weight_ + chunk.total_weight), shift = sum / weight_;
  variance_ = std::max((previous_weight * variance_ + square_sum) / weight_ - shift * shift, 0.0);
  mean_ += shift;
}

// Draws at random intervals of cumulative weight, and replaces the oldest draw. The sample thus covers the
// first chunk, and later the last 63% of the stream.
void TargetStatistics::add_to_sample(const ChunkTargets& chunk) {
  double distance = distance_to_next_draw_;
  chunk.for_each([&, draws_per_weight = kSampleSize / weight_](double target, double weight) {
    for (distance -= weight * draws_per_weight; distance < 0; ++draw_count_) {
      const auto draw_index = static_cast<std::uint64_t>(draw_count_);
      sample_[draw_index % kSampleSize] = target;
      distance += 0.5 + random_uniform(0, draw_index);
    }
  });
  distance_to_next_draw_ = distance;
}

double TargetStatistics::compute_robust_scale(std::vector<double> sample) const {
  const double median = select_quantile(sample, 0.5);
  for (double& value : sample) value = std::abs(value - median);
  const double median_deviation = select_quantile(sample, 0.5);
  return median_deviation > 0 ? kScalePerMedianDeviation * median_deviation
         : variance_ > 0      ? std::sqrt(variance_)
                              : std::abs(mean_);
}

void TargetStatistics::add(const ChunkTargets& chunk, LossOptions options, bool has_default_epsilon) {
  const bool was_constant = variance_ == 0;
  add_to_moments(chunk);
  add_to_sample(chunk);
  null_model_.mean_target = mean_;
  const bool is_stale = draw_count_ - draw_count_at_refresh_ >= kRefreshFraction * kSampleSize;
  if (!is_stale && !(was_constant && variance_ > 0)) return;
  draw_count_at_refresh_ = draw_count_;

  std::vector<double> sample(sample_.begin(), sample_.begin() + std::min<Index>(draw_count_, kSampleSize));
  const double target_scale = compute_robust_scale(sample);
  if (has_default_epsilon) options.epsilon = kEpsilonPerScale * target_scale;
  const std::unique_ptr<Loss> loss = make_loss(options);
  if (loss->traits().is_translation_invariant) {
    const double prediction = select_quantile(sample, options.name == "quantile" ? options.quantile : 0.5);
    null_model_.curvature =
        loss->traits().is_quadratic ? 1 : compute_residual_curvature(*loss, sample, prediction);
    null_model_.predictor_unit = target_scale;
  } else {  // a log link's curvature is linear in the target
    null_model_.curvature = mean_ > 0 ? compute_secant_curvature(*loss, mean_, std::log(mean_), 1e-2) : 0;
    null_model_.predictor_unit = 1;
  }
}

}  // namespace fastsgd
