#pragma once

#include "hessian/sampled_hessian.hpp"
#include "model/relaxation.hpp"

namespace fastsgd {

// Searches the unpenalized coefficients for a recession direction, along which some row's loss decreases
// indefinitely and none increases: proof that F has no minimum. Returns an empty vector if it finds none.
// Only rows whose curvature at `evaluation` is below `saturation_threshold` may change. If any exist, it also
// tries the threshold times `threshold_factor`.
Vector find_recession_direction(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                                HessianStructure structure, double saturation_threshold,
                                double threshold_factor);

// Compares each row's change with the round-off of its own terms, so that neither feature scales nor outliers
// can mask it.
RecessionTest test_recession(GlmEvaluator& model, const Vector& direction);

// Returns the sparsest truncation of `direction`, by `magnitudes`, that passes `test`. Empty if none passes.
Vector sparsify_recession_direction(const Vector& direction, const Array& magnitudes,
                                    const std::function<RecessionTest(const Vector&)>& test);

}  // namespace fastsgd
