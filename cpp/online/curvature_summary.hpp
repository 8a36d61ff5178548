#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// Returns WarmStartState::curvature_summary for a fit at `x`, estimated from a sample of a few hundred rows.
Vector summarize_curvature(GlmEvaluator& model, const Vector& x);

}  // namespace fastsgd
