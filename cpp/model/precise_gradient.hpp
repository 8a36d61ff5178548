#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// The gradient of least squares with an L2 penalty, from residuals and sums in extended precision. Newton
// steps along it are iterative refinement (Bjorck 1967), which recovers the digits lost to ill-conditioning.
Vector compute_precise_gradient(GlmEvaluator& model, const Vector& x);

}  // namespace fastsgd
