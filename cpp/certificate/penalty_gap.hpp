// The duality gap whose dual point is the rows' first derivatives. It needs a penalty on every feature whose
// gradient is not 0.
#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// The gap if the intercept is optimal, and otherwise an estimate. It refines the bound only where that may
// bring it under `allowed_gap`. `evaluation` is the evaluation of x on all rows.
Array compute_penalty_gap(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                          double allowed_gap);

// A bound at any intercept, which it first optimizes.
Array compute_penalty_gap_with_intercept(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                                         double allowed_gap,
                                         const std::function<bool(const Array& gaps)>& is_sufficient);

}  // namespace fastsgd
