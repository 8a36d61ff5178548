#include "solver/composite/outlier_relaxation.hpp"

namespace fastsgd {
namespace {

constexpr int kMaxStages = 30;
constexpr double kMaxEpochsPerStage = 100;
constexpr double kRoundOffTol = 1e-12;  // used when tol=None

}  // namespace

OutlierRelaxation::OutlierRelaxation(LossOracle& oracle, Vector start, MinimizerFactory make_minimizer)
    : oracle_(oracle),
      criterion_(oracle),
      make_minimizer_(std::move(make_minimizer)),
      relaxation_(oracle.make_relaxation()),
      row_count_(oracle.get_costs().row_count),
      best_(std::move(start)),
      best_value_(oracle.compute_values(best_).sum()) {}

std::vector<Vector> OutlierRelaxation::get_fallback_points() const {
  return minimizer_ ? std::vector{minimizer_->point()} : std::vector<Vector>{};
}

bool OutlierRelaxation::finish_stage(const Certificate& relaxed, double tol, bool is_stalled) {
  const Vector x = minimizer_->point();
  const double value = oracle_.compute_values(x).sum();
  if (value < best_value_ || std::isnan(best_value_)) {
    best_ = x;
    best_value_ = value;
  }
  if (const double bound = relaxed.get_lower_bounds().sum(); bound > 0)
    lower_bound_ = std::max(lower_bound_, RelaxedOutliers::transfer_bound(
                                              relaxed.objective, bound, relaxation_->compute_scaled_loss(x)));
  if (relaxed.has_no_minimum() && relaxation_->test_recession(relaxed.recession_direction).passes())
    recession_direction_ = relaxed.recession_direction;
  const Certificate certificate = certify(tol, false);
  if (certificate.converged || certificate.has_no_minimum() || stage_count_ == kMaxStages) return false;
  const double allowed_gap = 0.5 * tol * (std::isfinite(relaxed.objective) ? relaxed.objective : best_value_);
  const RelaxedOutliers::Update update = relaxation_->update(x, allowed_gap, is_stalled);
  if (update.changed_count == 0) return false;
  start_ = update.added_count > 0 || is_stalled ? std::nullopt : std::optional(x);
  minimizer_.reset();
  return true;
}

IterationSummary OutlierRelaxation::run_iteration(const IterationRequest& request) {
  if (!minimizer_) {
    LossOracle& relaxed = relaxation_->get_relaxed_oracle();
    minimizer_ = make_minimizer_(relaxed, start_ ? *start_ : relaxed.get_null_point());
    stall_detector_.emplace(kMaxEpochsPerStage, row_count_);
    ++stage_count_;
  }
  const double tol = request.tol > 0 ? request.tol : kRoundOffTol;
  const double relaxed_tol = tol / (4 * RelaxedOutliers::kGapFactor);
  IterationSummary summary = minimizer_->run_iteration({relaxed_tol, request.rows_left});
  const bool has_failed = !summary.failure.empty(),
             is_stalled = stall_detector_->has_stalled({relaxed_tol, request.rows_left}, summary);
  const Certificate relaxed = summary.requests_certificate || has_failed
                                  ? minimizer_->certify(relaxed_tol, has_failed)
                                  : Certificate{};
  const bool is_solved = relaxed.converged || relaxed.has_no_minimum();
  summary.requests_certificate = summary.at_round_off = summary.requests_fallback = false;
  summary.failure.clear();
  if ((is_solved || is_stalled) && !finish_stage(relaxed, tol, !is_solved)) {
    stall_detector_.emplace(kMaxEpochsPerStage, row_count_);
    summary.requests_certificate = true;
    summary.at_round_off = is_solved || has_failed;
    if (summary.at_round_off && !certify(tol, false).converged)
      summary.failure =
          "Convergence could not be proved in double precision. " + relaxation_->describe_outliers();
  }
  summary.objective = best_value_;
  return summary;
}

Certificate OutlierRelaxation::certify(double tol, bool) {
  if (recession_direction_.size() > 0)
    return {.objective = best_value_, .recession_direction = recession_direction_};
  const double gap = lower_bound_ > 0 ? std::max(0.0, best_value_ - lower_bound_) : best_value_;
  return criterion_.make_certificate(Array::Constant(1, best_value_), Array::Constant(1, gap), tol);
}

}  // namespace fastsgd
