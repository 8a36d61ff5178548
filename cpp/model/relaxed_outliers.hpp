#pragma once

#include "data/outliers.hpp"
#include "model/glm_evaluator.hpp"

namespace fastsgd {

// A model of one independent problem whose outlier rows are relaxed, and whose minimum gives a lower bound on
// F*.
//
// Such a row is in effect a constraint. Even while it is satisfied, its curvature dominates the other rows in
// the Hessian, so it starts with the weight 0. If it is violated, it is added with a strength that is far
// above round-off, and no higher than tol needs. A row whose loss has an unattained infimum gets scaled
// predictors, and any other a lower weight.
class RelaxedOutliers {
 public:
  RelaxedOutliers(GlmEvaluator& model, std::vector<Outlier> outliers);

  // Valid until a row changes.
  GlmEvaluator& get_model();

  struct Update {
    double changed_count;
    double added_count;  // of the rows that had the weight 0
  };
  // Strengthens rows until the relaxation would account for at most `allowed_gap` at x. With `is_stalled`,
  // also removes those that have a negligible loss.
  Update update(const Vector& x, double allowed_gap, bool is_stalled);
  // The part of the relaxed F that is due to scaled rows. It is positive if there are any.
  double compute_scaled_loss(const Vector& x);

  // The lower bound on F*, given F and a lower bound for the relaxed model.
  static double transfer_bound(double value, double lower_bound, double scaled_loss);
  // By how much transfer_bound() can magnify the relaxed model's gap.
  static constexpr double kGapFactor = 40;

 private:
  bool has_unattained_infimum(size_t index) const;
  double get_factor(size_t index) const;
  double compute_loss(GlmEvaluator& model, const Vector& x, size_t index) const;

  GlmEvaluator& model_;
  std::vector<Outlier> outliers_;
  std::vector<Index> rows_;
  std::vector<double> strengths_;  // the factor on each row's weight or predictors, times its ratio
  Array weights_;
  Array scales_;
  std::optional<Dataset> data_;
  std::unique_ptr<GlmEvaluator> relaxed_;
};

}  // namespace fastsgd
