#include "model/relaxed_outliers.hpp"

namespace fastsgd {
namespace {

// The gap due to a row is about the inverse of its strength. A scaled row starts with a low strength, since
// Newton's method advances only 1 per step on an exponential; a weighted row must dominate all the others
// immediately.
constexpr double kFirstScaledStrength = 1e4, kScaledGrowth = 1e2;
constexpr double kFirstWeightedStrength = 1e8, kWeightedGrowth = 1e4;
constexpr double kMaxStrength = 1e12;  // beyond it, the row is restored
constexpr double kInactiveLoss = 1e-15;

}  // namespace

RelaxedOutliers::RelaxedOutliers(GlmEvaluator& model, std::vector<Outlier> outliers)
    : model_(model), outliers_(std::move(outliers)), strengths_(outliers_.size()) {
  for (const Outlier& outlier : outliers_) rows_.push_back(outlier.row);
}

bool RelaxedOutliers::has_unattained_infimum(size_t index) const {
  return model_.loss().traits().has_unattained_infimum &&
         (!model_.loss().traits().has_log_link() || model_.observations().target[rows_[index]] == 0);
}

double RelaxedOutliers::get_factor(size_t index) const {
  return std::min(1.0, strengths_[index] / outliers_[index].ratio);
}

GlmEvaluator& RelaxedOutliers::get_model() {
  if (relaxed_) return *relaxed_;
  Observations observations = model_.observations();
  weights_ = observations.weight ? Array(Array::Map(observations.weight, model_.rows()))
                                 : Array::Ones(model_.rows());
  scales_.setOnes(model_.rows());
  for (size_t index = 0; index < rows_.size(); ++index)
    (has_unattained_infimum(index) && strengths_[index] > 0 ? scales_ : weights_)[rows_[index]] *=
        get_factor(index);
  observations.weight = weights_.data();
  observations.scale = scales_.minCoeff() < 1 ? scales_.data() : nullptr;
  observations.outlier_rows = rows_;
  data_.emplace(model_.data(), weights_.data());
  relaxed_ =
      std::make_unique<GlmEvaluator>(*data_, observations, model_.problem().clone(), model_.weights().mean);
  return *relaxed_;
}

// One row's part of F.
double RelaxedOutliers::compute_loss(GlmEvaluator& model, const Vector& x, size_t index) const {
  const Batch row = Batch::from_indices({&rows_[index], 1});
  LinearPredictors predictors;
  model.compute_predictors(x, row, true, predictors);
  Array derivatives(model.layout().output_count * kBlockRows);
  double loss = 0;
  model.loss().evaluate(
      model.gather_loss_rows(0, row, {&rows_[index], 1}, predictors.at(0), predictors.stride), &loss,
      derivatives.data());
  return loss / model.rows();
}

double RelaxedOutliers::compute_scaled_loss(const Vector& x) {
  GlmEvaluator& relaxed = get_model();
  double loss = 0;
  for (size_t index = 0; index < rows_.size(); ++index) {
    if (scales_[rows_[index]] < 1) loss += compute_loss(relaxed, x, index) + 1e-300;
  }
  return loss;
}

// Let V(k) be the relaxed minimum after the scaled rows' predictors have moved k toward their asymptotes, in
// units over which their losses change e-fold. By the convexity of a loss, V(40) <= F* + e^-40. V is convex
// too, so V(40) >= V(0) - 40 (V(-1) - V(0)), and V(-1) is at most the value plus (e - 1) times the scaled
// rows' loss.
double RelaxedOutliers::transfer_bound(double value, double lower_bound, double scaled_loss) {
  if (scaled_loss == 0) return lower_bound;
  return lower_bound - kGapFactor * (value - lower_bound + (std::numbers::e - 1) * scaled_loss);
}

RelaxedOutliers::Update RelaxedOutliers::update(const Vector& x, double allowed_gap, bool is_stalled) {
  const std::vector<double> previous = strengths_;
  Update update{0, 0};
  for (size_t index = 0; index < rows_.size(); ++index) {
    const double factor = get_factor(index), loss = compute_loss(model_, x, index),
                 relaxed_loss = compute_loss(get_model(), x, index);
    const bool is_scaled = has_unattained_infimum(index);
    const double gap =
        loss -
        (is_scaled && factor > 0 ? transfer_bound(relaxed_loss, relaxed_loss, relaxed_loss) : relaxed_loss);
    double& strength = strengths_[index];
    if (factor < 1 && !(gap <= allowed_gap / rows_.size())) {
      strength = strength > 0 ? strength * (is_scaled ? kScaledGrowth : kWeightedGrowth)
                 : is_scaled  ? kFirstScaledStrength
                              : kFirstWeightedStrength;
      if (strength > kMaxStrength || (model_.loss().traits().has_log_link() && !is_scaled))
        strength = kInfinity;
    } else if (is_stalled && !model_.loss().traits().is_nonsmooth &&
               std::max(loss, relaxed_loss) * model_.rows() < kInactiveLoss) {
      strength = 0;  // not if nonsmooth, where a row of zero loss can still constrain the solution
    }
    update.changed_count += strength != previous[index];
    update.added_count += strength > 0 && previous[index] == 0;
  }
  // The minimizer will restart from the null model.
  for (size_t index = 0; index < rows_.size() && update.added_count > 0; ++index) {
    if (has_unattained_infimum(index)) strengths_[index] = std::min(strengths_[index], kFirstScaledStrength);
  }
  if (update.changed_count > 0) relaxed_.reset();
  return update;
}

}  // namespace fastsgd
