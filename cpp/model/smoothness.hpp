// The constants of a linear model in which step sizes and rates are written.
#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// The maximum curvature of one row's loss, or a typical value if it is unbounded.
double compute_loss_smoothness(const GlmEvaluator& model);

// L_i / mu over the row count, for a typical row under an L2 penalty on every feature. It is how far a step
// on one row's dual variable moves that row's own predictor, and is large where the penalty is weak.
double estimate_row_condition(const GlmEvaluator& model);

RowSmoothness compute_row_smoothness(const GlmEvaluator& model);

// L, to a relative `tol`.
double compute_smoothness(GlmEvaluator& model, double tol);

// The weighted mean and variance of each column of X minus its shift.
Eigen::ArrayX2d compute_column_moments(GlmEvaluator& model);

}  // namespace fastsgd
