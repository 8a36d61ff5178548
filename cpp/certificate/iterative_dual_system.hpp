#pragma once

#include "linalg/conjugate_gradient.hpp"
#include "model/dual_system.hpp"
#include "model/hessian_factorization.hpp"

namespace fastsgd {

// W is the Hessian of the loss on every row, and the system is solved by conjugate gradients.
class IterativeDualSystem final : public DualSystem {
 public:
  struct Operations {
    std::function<Vector(const Vector&)> multiply_hessian;
    std::function<Vector(const Vector&)> precondition;
    std::function<DualCorrection(const Vector& step)> correct_rows;
    std::function<bool()> has_dominant_rows;  // see data/outliers.hpp
  };
  IterativeDualSystem(Operations operations, double objective)
      : operations_(std::move(operations)), objective_(objective) {}

  Vector solve(const Vector& gradient) override {
    // Later solves are for a residual, of which only the size is needed.
    const bool is_first = std::exchange(is_first_solve_, false);
    // If W is singular, the iterations diverge once only round-off remains.
    const double round_off = kGradientRoundOff * gradient.size() * objective_;
    const double tolerance =
        is_first ? 1e-10 : std::max(1e-3, round_off / gradient.dot(operations_.precondition(gradient)));
    const NewtonStep step = solve_conjugate_gradient(operations_.multiply_hessian, operations_.precondition,
                                                     gradient, tolerance, kMaxProducts);
    if (is_first) is_solved_ = step.converged;
    return -step.direction;
  }
  DualCorrection apply(const Vector& step) override { return operations_.correct_rows(step); }
  bool is_solution_reliable(const Vector&) override { return is_solved_ && !operations_.has_dominant_rows(); }

 private:
  static constexpr Index kMaxProducts = 2000;
  Operations operations_;
  double objective_;
  bool is_first_solve_ = true;
  bool is_solved_ = false;
};

}  // namespace fastsgd
