#pragma once

#include "base/types.hpp"

namespace fastsgd {

// The layout of a parameter vector: a row-major matrix with a row for each feature, a last row for the
// intercept, and a column for each output.
struct ParameterLayout {
  Index dimension() const { return (feature_count + 1) * output_count; }
  // Whether the outputs form one problem (softmax) instead of one each.
  bool is_multinomial() const { return problem_count < output_count; }
  // Whether there are far more features than rows.
  bool is_wide(Index row_count) const { return feature_count > 2 * row_count + 200; }
  ParameterLayout select_outputs(Index count) const { return {feature_count, count, count, fits_intercept}; }

  Eigen::Map<RowMajorMatrix> as_matrix(Vector& x) const {
    return {x.data(), feature_count + 1, output_count};
  }
  Eigen::Map<const RowMajorMatrix> as_matrix(const Vector& x) const {
    return {x.data(), feature_count + 1, output_count};
  }
  // sum_j factors[j] a_jk b_jk for each problem.
  Array compute_dots(const Array& factors, const Vector& a, const Vector& b) const;
  // out += diag(factors) v, with one factor for each row of the parameter matrix.
  void add_scaled(const Array& factors, const Vector& v, Vector& out) const;

  Index feature_count;
  Index output_count;
  Index problem_count;  // 1, or output_count for the independent problems of one-vs-rest
  bool fits_intercept;  // if not, the last row stays zero
};

}  // namespace fastsgd
