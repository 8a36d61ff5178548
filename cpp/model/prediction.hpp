#pragma once

#include "data/matrix.hpp"
#include "loss/response.hpp"

namespace fastsgd {

// A fitted model, read in place: a wide one must not be copied to predict a few sparse rows.
struct Predictor {
  const char* coefficients;  // outputs x columns, with strides in bytes
  Index output_stride;
  Index column_stride;
  bool single_precision;
  std::span<const double> intercept;
  const double* offset;  // rows x outputs, or null
  Response response;
};

// Writes rows x response.width(outputs) values, in one read of X. Throws on invalid values.
void predict(const Matrix& x, const Predictor& model, void* out, Executor& executor);

}  // namespace fastsgd
