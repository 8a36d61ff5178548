#pragma once

#include "loss/loss.hpp"
#include "model/coordinate_transform.hpp"
#include "penalty/penalty.hpp"

namespace fastsgd {

inline ParameterLayout make_layout(Index feature_count, const Loss& loss, bool fits_intercept) {
  return {feature_count, loss.outputs(), loss.traits().is_multinomial ? 1 : loss.outputs(), fits_intercept};
}

// A linear model's objective without its rows. The intercept belongs to X less `shift` and y less
// `target_offset`.
class GlmProblem {
 public:
  // `shift` may be empty. The caller keeps it alive.
  GlmProblem(std::shared_ptr<const Loss> loss, Penalty penalty, const Vector& shift, double target_offset)
      : loss_(std::move(loss)),
        penalty_(std::move(penalty)),
        transform_{shift, target_offset, layout().output_count, layout().is_multinomial()} {}

  const ParameterLayout& layout() const { return penalty_.layout(); }
  const Loss& loss() const { return *loss_; }
  const Penalty& penalty() const { return penalty_; }
  const CoordinateTransform& transform() const { return transform_; }

  bool may_lack_minimum() const {
    return penalty_.has_unpenalized_features() && loss_->traits().has_unattained_infimum;
  }
  // Multiplies alpha by a positive number.
  void rescale_penalty(double ratio) { penalty_.rescale(ratio); }

  // Removes what cannot affect F: an intercept that is not fitted, and for softmax a shift of all classes in
  // the rows that have no proximal penalty.
  void project(Vector& x) const {
    if (!layout().fits_intercept) x.tail(layout().output_count).setZero();
    if (!layout().is_multinomial()) return;
    auto rows = layout().as_matrix(x);
    for (Index j = 0; j < rows.rows(); ++j) {
      if (penalty_.proximal().strengths()[j] == 0) rows.row(j).array() -= rows.row(j).mean();
    }
  }

  GlmProblem clone() const {
    return {loss_, {layout(), penalty_}, transform_.shift, transform_.target_offset};
  }
  GlmProblem with_loss(std::shared_ptr<const Loss> loss) const {
    return {std::move(loss), {layout(), penalty_}, transform_.shift, 0};
  }
  // The same loss on other features.
  GlmProblem with_features(Penalty penalty, const Vector& shift) const {
    return {loss_, std::move(penalty), shift, 0};
  }
  // Consecutive classes, each against the rest.
  GlmProblem select_outputs(Index first, Index count) const {
    return {loss_->select_outputs(first, count),
            {layout().select_outputs(count), penalty_},
            transform_.shift,
            transform_.target_offset};
  }

 private:
  std::shared_ptr<const Loss> loss_;
  Penalty penalty_;
  CoordinateTransform transform_;
};

}  // namespace fastsgd
