#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// For each independent problem, F and a bound on F - F*.
struct GapBounds {
  Array values;
  Array gaps;
};

// A dual point: for each row, an affine minorant of its loss, constant + derivative . z. Initially zero.
class DualVariables {
 public:
  explicit DualVariables(GlmEvaluator& model);

  struct Row {
    double* derivatives;   // one for each output
    double* constants;     // one for each problem
    double* last_changes;  // the last changes of `derivatives`
    double* squared_norm;  // of the row of X; NaN until the caller sets it, while `derivatives` are zero
  };
  Row get_row(Index row) {
    double* first = storage_.data() + row * stride_;
    return {first, first + model_.layout().output_count, first + stride_ - 1 - model_.layout().output_count,
            first + stride_ - 1};
  }

  // Scales by a factor in [0, 1]. The minorants remain valid, since losses are nonnegative.
  void scale(double factor);

  // The duality gap under an L2 penalty, for a point whose w is within `drift` of -(the minorants' mean
  // gradient) / alpha in the penalty's dual metric.
  GapBounds compute_bounds(const Vector& x, const LinearPredictors& predictors, double drift);

 private:
  GlmEvaluator& model_;
  Index stride_;
  Buffer<double> storage_;
};

}  // namespace fastsgd
