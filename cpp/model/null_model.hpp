#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// An approximately optimal intercept for zero coefficients, and that point.
Vector compute_null_intercept(const GlmEvaluator& model);
Vector make_null_point(const GlmEvaluator& model);

}  // namespace fastsgd
