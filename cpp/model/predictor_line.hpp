#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// The smooth objective along x + step * direction. The predictors are linear in the step, so a trial costs
// O(rows). If `to` is the evaluation of the unit step on the same batch, no features are read. The line
// refers to its arguments.
std::unique_ptr<Line> make_predictor_line(GlmEvaluator& model, const Vector& x, const Evaluation& from,
                                          const Vector& direction, const Evaluation* to = nullptr);

}  // namespace fastsgd
