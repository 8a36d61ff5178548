#include "model/coordinate_transform.hpp"

namespace fastsgd {
namespace {

// A sum with about twice the precision of a double (Ogita, Rump and Oishi 2005).
struct CompensatedSum {
  void add(double term) {
    const double total = high + term, added = total - high;
    low += (high - (total - added)) + (term - added);
    high = total;
  }
  void add_product(double a, double b) {
    const volatile double product = a * b;  // volatile prevents contraction into the sums
    add(product);
    low += std::fma(a, b, -product);
  }
  double get() const { return high + low; }

  double high = 0;
  double low = 0;
};

// For each output, intercept + sign * (shift . w - target_offset).
std::vector<CompensatedSum> translate_intercepts(const CoordinateTransform& transform, const Vector& x,
                                                 double sign) {
  const Index outputs = transform.outputs;
  std::vector<CompensatedSum> sums(outputs);
  for (Index k = 0; k < outputs; ++k) {
    sums[k].add(x[x.size() - outputs + k]);
    sums[k].add(-sign * transform.target_offset);
  }
  for (Index j = 0; j < transform.shift.size(); ++j) {
    for (Index k = 0; k < outputs && transform.shift[j] != 0; ++k)
      sums[k].add_product(sign * transform.shift[j], x[j * outputs + k]);
  }
  return sums;
}

Vector round_sums(const std::vector<CompensatedSum>& sums, bool subtract_mean) {
  Vector values = Vector::NullaryExpr(sums.size(), [&](Index k) { return sums[k].get(); });
  if (subtract_mean) values.array() -= values.mean();
  return values;
}

}  // namespace

Vector CoordinateTransform::to_user(Vector x) const {
  x.tail(outputs) = round_sums(translate_intercepts(*this, x, -1), is_softmax);
  return x;
}

Vector CoordinateTransform::from_user(Vector x) const {
  x.tail(outputs) = round_sums(translate_intercepts(*this, x, 1), false);
  return x;
}

Vector CoordinateTransform::compute_rounding_error(const Vector& x) const {
  std::vector<CompensatedSum> sums = translate_intercepts(*this, x, -1);
  const Vector rounded = round_sums(sums, is_softmax);
  for (Index k = 0; k < outputs; ++k) sums[k].add(-rounded[k]);
  return -round_sums(sums, is_softmax);
}

}  // namespace fastsgd
