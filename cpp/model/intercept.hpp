#pragma once

#include "model/null_model.hpp"

namespace fastsgd {

struct InterceptFit {
  Vector change;               // to add to the intercept
  Array losses;                // of each problem afterward, without the penalty
  bool is_stationary = false;  // whether the gradient in the intercept is zero, to round-off
};

inline constexpr int kMaxInterceptSteps = 100;

// Minimizes over the intercept only, to round-off, on the cached predictors of a batch. It reads no features.
InterceptFit fit_intercept_only(GlmEvaluator& model, const Batch& batch, const LinearPredictors& predictors,
                                int max_steps = kMaxInterceptSteps);

// Zero coefficients, with the optimal intercept unless the loss is nonsmooth.
Vector fit_null_model(GlmEvaluator& model);

// The minimizer on the ray from the null model through x. The penalty must have no L1 term.
Vector shrink_toward_null(GlmEvaluator& model, const Vector& x);

// F0 of each problem: the objective at w = 0 with the optimal intercept. On a partial batch, an estimate.
Array compute_null_objective(GlmEvaluator& model, const Batch& batch);

}  // namespace fastsgd
