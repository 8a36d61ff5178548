#include "certificate/returned_point.hpp"

namespace fastsgd {

Certificate ReturnedPoint::certify(const Vector& x, Certificate certificate, double tol) const {
  if (!std::isfinite(certificate.objective)) return certificate;
  const bool has_bounds = certificate.values.size() > 0;
  const Vector error = transform.compute_rounding_error(x);
  // F changes by at most the error times the mean magnitude of the loss's derivative, which F itself limits.
  const double size = error.lpNorm<1>(), objective = certificate.objective;
  const double max_increase = size * (is_nonsmooth ? 1
                                                   : std::sqrt(2 * loss_smoothness * objective) +
                                                         2 * objective + loss_smoothness * size);
  const double negligible = (tol > 0 ? std::min(1e-12, 1e-3 * tol) : 1e-12) *
                            (has_bounds ? certificate.values.minCoeff() : objective);
  if (max_increase <= negligible) {
    certificate.gaps += max_increase;
    certificate.gap += max_increase * certificate.gaps.size();
  } else {
    Vector rounded = x;
    rounded.tail(error.size()) += error;
    const Array values = evaluate(rounded);
    certificate.objective = values.sum();
    certificate.gap += std::max(0.0, certificate.objective - objective);
    if (has_bounds) certificate.gaps += (values - std::exchange(certificate.values, values)).max(0.0);
  }
  certificate.objective += constant;
  certificate.values += constant;
  certificate.gap *= gap_factor;
  certificate.gaps *= gap_factor;
  return certificate.converged ? make_certificate(certificate.values, certificate.gaps, tol) : certificate;
}

}  // namespace fastsgd
