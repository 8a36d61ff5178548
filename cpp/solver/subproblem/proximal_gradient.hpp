#pragma once

#include "parallel/executor.hpp"
#include "penalty/penalty.hpp"

namespace fastsgd {

// Minimizes gradient . d + d'Hd / 2 + penalty(x + d) for any proximal penalty, which is multiplied by
// `penalty_factor`.
struct QuadraticSubproblem {
  const Vector& x;
  const Vector& gradient;
  std::function<Vector(const Vector&)> multiply_hessian;
  const Penalty& penalty;
  double penalty_factor;
  Array step_factors;  // for each row of a point, about the inverse of its diagonal up to one factor; 0 keeps
                       // it fixed
};

// Accelerated proximal gradient with backtracking and adaptive restarts (Beck and Teboulle 2009; O'Donoghue
// and Candes 2015). Returns x + d, once the squared gradient map has decreased by the factor
// `relative_tolerance`.
Vector solve_by_proximal_gradient(const QuadraticSubproblem& subproblem, double relative_tolerance,
                                  int max_products, Executor& executor);

}  // namespace fastsgd
