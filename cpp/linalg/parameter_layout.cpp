#include "linalg/parameter_layout.hpp"

namespace fastsgd {

Array ParameterLayout::compute_dots(const Array& factors, const Vector& a, const Vector& b) const {
  if (output_count == 1) return Array::Constant(1, (factors * a.array() * b.array()).sum());
  Array dots = Array::Zero(output_count);
  for (Index j = 0; j <= feature_count; ++j) {
    for (Index k = 0; k < output_count; ++k)
      dots[k] += factors[j] * a[j * output_count + k] * b[j * output_count + k];
  }
  return is_multinomial() ? Array::Constant(1, dots.sum()) : dots;
}

void ParameterLayout::add_scaled(const Array& factors, const Vector& v, Vector& out) const {
  if (output_count == 1) {
    out.array() += factors * v.array();
  } else {
    as_matrix(out) += factors.matrix().asDiagonal() * as_matrix(v);
  }
}

}  // namespace fastsgd
