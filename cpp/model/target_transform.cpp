#include "model/target_transform.hpp"

namespace fastsgd {
namespace {

constexpr double kOutlierDistance = 1e3;  // in units of the targets' spread

double select_sample_quantile(std::vector<double>& values, double fraction) {
  const auto position = values.begin() + static_cast<Index>(fraction * (values.size() - 1));
  std::ranges::nth_element(values, position);
  return *position;
}

}  // namespace

TargetTransform::TargetTransform(const Observations& observations, Index rows, const Loss& loss,
                                 bool has_intercept)
    : observations_(observations), rows_(rows) {
  if (!loss.traits().is_translation_invariant) return;
  std::vector<double> sample;
  for (Index i = 0, stride = rows / 64 + 1; i < rows; i += stride) {
    while (i < rows && observations.weight && !(observations.weight[i] > 0)) ++i;
    if (i < rows) sample.push_back(get_net_target(i));
  }
  const double median = has_intercept && !sample.empty() ? select_sample_quantile(sample, 0.5) : 0;
  for (double& value : sample) value = std::abs(value - median);
  const double spread = sample.empty() ? 0 : select_sample_quantile(sample, 0.9);
  if (spread == 0) return;
  if (std::abs(median) > kOutlierDistance * spread)
    values_ = Eigen::Map<const Array>(observations.target, rows) - (target_offset_ = median);
  clip_outliers(loss, median, spread);
}

void TargetTransform::clip_outliers(const Loss& loss, double median, double spread) {
  clip_radius_ = kOutlierDistance * spread;
  const auto get_derivative_magnitude = [&](double residual) {
    return std::abs(loss.evaluate_row(residual, 0).derivative);
  };
  if (get_derivative_magnitude(clip_radius_ / 4) != get_derivative_magnitude(kMaxAbsValue)) return;
  double total_weight = 0, removed_loss = 0, max_distance = 0;
  for (Index i = 0; i < rows_; ++i) {
    const double weight = observations_.weight ? observations_.weight[i] : 1,
                 distance = get_net_target(i) - median;
    total_weight += weight;
    if (std::abs(distance) <= clip_radius_ || weight == 0) continue;
    outliers_.push_back(i);
    max_distance = std::max(max_distance, std::abs(distance));
    removed_loss += weight * (std::abs(distance) - clip_radius_) *
                    get_derivative_magnitude(std::copysign(clip_radius_, distance));
  }
  if (removed_loss < 10 * total_weight * spread * get_derivative_magnitude(clip_radius_))
    return outliers_.clear();
  constant_ = removed_loss / total_weight;
  // A dual variable at distance e from its bound adds at least e * clip_radius / 4 to the gap with clipped
  // targets, given verify_clipping(), and e * (distance - clip_radius) more to the true gap.
  gap_factor_ = 4 * max_distance / clip_radius_;
  if (values_.size() == 0) values_ = Eigen::Map<const Array>(observations_.target, rows_);
  for (const Index i : outliers_) {
    values_[i] = median - target_offset_ + std::copysign(clip_radius_, get_net_target(i) - median) +
                 (observations_.offset ? observations_.offset_at(i, 0) : 0);
  }
}

bool TargetTransform::verify_clipping(GlmEvaluator& model, const Vector& x) {
  if (outliers_.empty()) return true;
  LinearPredictors predictors;
  model.compute_predictors(x, Batch::from_indices(outliers_), true, predictors);
  bool is_linear = true;
  for (Index position = 0; const Index i : outliers_) {
    const double clipped_amount = observations_.target[i] - target_offset_ - values_[i];
    is_linear &=
        std::copysign(1.0, clipped_amount) * (values_[i] - *predictors.at(position++)) > clip_radius_ / 2;
  }
  if (is_linear) return true;
  for (const Index i : std::exchange(outliers_, {})) values_[i] = observations_.target[i] - target_offset_;
  constant_ = 0;
  gap_factor_ = 1;
  return false;
}

}  // namespace fastsgd
