#pragma once

#include "certificate/convergence_criterion.hpp"

namespace fastsgd {

struct CertificateRequest {
  const Vector& x;
  const Evaluation& evaluation;   // the oracle's latest evaluation, of x on all rows
  const Vector& last_step;        // may be empty
  HessianFactorization* hessian;  // or null; built on all rows with no damping, at x or near it
  double tol;
  bool allows_expensive_bounds;  // those that cost many passes
};

// Bounds F - F* at a point of a smooth loss, or proves that F has no minimum. docs/architecture.md derives
// the bounds.
class Certifier {
 public:
  explicit Certifier(LossOracle& oracle) : oracle_(oracle), criterion_(oracle) {}

  Certificate certify(const CertificateRequest& request);
  // The unpenalized part of x, if that alone is a recession direction, as when it separates the classes. It
  // is tested only once F is small, and needs no Hessian. Empty otherwise.
  Vector find_separating_direction(const Vector& x, const Evaluation& evaluation);
  ConvergenceCriterion& criterion() { return criterion_; }
  // The last certify()'s estimate of the penalty's duality gap. It is not a bound.
  double get_estimated_gap() const { return estimated_gap_; }

 private:
  LossOracle& oracle_;
  ConvergenceCriterion criterion_;
  double estimated_gap_ = kInfinity;
};

}  // namespace fastsgd
