#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// The targets that `auto` uses under a translation-invariant loss. Two things would make the residuals
// negligible relative to round-off or to F, and can be removed without changing the optimal coefficients:
//
// - a large common offset, which moves to the intercept;
// - an extreme outlier, if the loss is linear there. It is clipped, which lowers F by a constant.
class TargetTransform {
 public:
  TargetTransform(const Observations& observations, Index rows, const Loss& loss, bool has_intercept);

  const double* values() const { return values_.size() > 0 ? values_.data() : observations_.target; }
  double target_offset() const { return target_offset_; }
  // F minus F with the transformed targets.
  double constant() const { return constant_; }
  // The maximum ratio of the true gap to the gap with clipped targets.
  double gap_factor() const { return gap_factor_; }
  // Whether the clipped targets are still in the linear region at x. If not, restores them.
  bool verify_clipping(GlmEvaluator& model, const Vector& x);

 private:
  double get_net_target(Index row) const {
    return observations_.target[row] - (observations_.offset ? observations_.offset_at(row, 0) : 0);
  }
  void clip_outliers(const Loss& loss, double median, double spread);

  Observations observations_;
  Index rows_;
  Array values_;  // empty where nothing has changed
  double target_offset_ = 0;
  double constant_ = 0;
  double gap_factor_ = 1;
  double clip_radius_ = 0;  // around the targets' median
  std::vector<Index> outliers_;
};

}  // namespace fastsgd
