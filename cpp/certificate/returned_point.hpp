#pragma once

#include "model/certificate.hpp"
#include "model/coordinate_transform.hpp"

namespace fastsgd {

// Converts the certificate of a point in the engine's coordinates into that of the returned coefficients,
// whose intercept is rounded, on the user's targets.
struct ReturnedPoint {
  // `tol` is 0 if there is none.
  Certificate certify(const Vector& x, Certificate certificate, double tol) const;

  CoordinateTransform transform;
  std::function<Array(const Vector& x)> evaluate;  // F of each independent problem
  std::function<Certificate(const Array& values, const Array& gaps, double tol)> make_certificate;
  double loss_smoothness;
  bool is_nonsmooth;
  // Where targets are clipped, the user's F is larger by a constant, and the gap by at most a factor.
  double constant = 0;
  double gap_factor = 1;
};

}  // namespace fastsgd
