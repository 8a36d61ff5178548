#pragma once

#include "linalg/parameter_layout.hpp"

namespace fastsgd {

// sum_j strengths[j] |w_j|^2 / 2, where w_j is row j of a point. The intercept's strength is 0.
class QuadraticPenalty {
 public:
  QuadraticPenalty(const ParameterLayout& layout, Array strengths)
      : layout_(layout), strengths_(std::move(strengths)), is_zero_(!(strengths_ > 0).any()) {}

  // The diagonal of its Hessian, by feature.
  const Array& strengths() const { return strengths_; }
  // For each independent problem.
  Array evaluate(const Vector& x) const {
    return is_zero_ ? Array(Array::Zero(layout_.problem_count))
                    : 0.5 * layout_.compute_dots(strengths_, x, x);
  }
  // For each independent problem. It ignores the features whose strength is 0.
  Array evaluate_conjugate(const Vector& gradient) const {
    return 0.5 * layout_.compute_dots((strengths_ > 0).select(strengths_.inverse(), 0.0), gradient, gradient);
  }
  // Adds its Hessian times v, which is also its gradient at v.
  void add_product(const Vector& v, Vector& out) const {
    if (!is_zero_) layout_.add_scaled(strengths_, v, out);
  }
  double compute_bilinear_form(const Vector& a, const Vector& b) const {
    return layout_.compute_dots(strengths_, a, b).sum();
  }
  void rescale(double ratio) { strengths_ *= ratio; }

 private:
  ParameterLayout layout_;
  Array strengths_;
  bool is_zero_;
};

}  // namespace fastsgd
