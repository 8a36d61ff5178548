#pragma once

#include "model/glm_evaluator.hpp"

namespace fastsgd {

// Least squares on d + 1 rows and no intercept, with the same objective as on all the rows.
struct Compression {
  RowMajorMatrix rows;  // X, then the target
  Vector intercept;     // the optimal intercept in the user's coordinates is this . (w, 1)
};

// Computed from one Gram matrix of an unpenalized model. Returns nullopt if round-off could exceed a tenth of
// the relative gap `tol`.
std::optional<Compression> compress_least_squares(GlmEvaluator& model, double tol);

}  // namespace fastsgd
