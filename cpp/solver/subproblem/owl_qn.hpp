#pragma once

#include "hessian/column_quadratic.hpp"
#include "linalg/lbfgs_memory.hpp"

namespace fastsgd {

// Minimizes gradient . d + d'Hd / 2 + sum_c l1_c |x_c + d_c| by L-BFGS with exact line searches, within one
// orthant at a time (Andrew and Gao 2007). Coordinates leave the active set as they reach zero, and zeros may
// enter periodically. Conjugate gradients would have to restart at each such change.
class OwlQn {
 public:
  OwlQn(ColumnQuadratic& hessian, Array gradient, Array l1, Array x, LbfgsMemory& memory, Executor& executor)
      : hessian_(hessian),
        gradient_(std::move(gradient)),
        l1_(std::move(l1)),
        y_(std::move(x)),
        memory_(memory),
        executor_(executor) {}

  // Preconditions the nearly collinear pairs among `candidates` jointly. Each would otherwise cost several
  // steps.
  void set_correlated_pairs(std::span<const std::pair<Index, Index>> candidates);
  // Minimizes the quadratic model, until the scaled, squared subgradient has decreased by the factor
  // `reduction`.
  void solve(double reduction);
  // The same on the true loss, which saves Newton steps. It stops earlier, and returns true, if each
  // coordinate's subgradient is within its tolerance.
  bool solve_true_loss(double reduction, const Array& tolerances) {
    return run_descent(reduction, 100, &tolerances) == DescentStatus::within_tolerance;
  }
  const Array& point() const { return y_; }

 private:
  enum class DescentStatus { reduced, within_tolerance, stalled };
  struct CorrelatedPair {
    Index first;
    Index second;
    double correlation;
  };

  DescentStatus run_descent(double reduction, int max_steps, const Array* tolerances);
  std::vector<Index> list_active_coordinates(bool includes_zeros) const;
  void update_secant_pair(const Array& smooth_gradient);
  Vector precondition(const Vector& v, const Array& inverse_sqrt) const;
  bool step_along(std::span<const Index> list, const Array& derivative, const Array& step);
  void minimize_coordinate(Index c);

  ColumnQuadratic& hessian_;
  Array gradient_;
  Array l1_;
  Array y_;
  LbfgsMemory& memory_;
  Executor& executor_;
  std::vector<CorrelatedPair> pairs_;
  Array last_y_;
  Array last_smooth_gradient_;  // the smooth part's gradient there, or NaN where it was not computed
};

}  // namespace fastsgd
