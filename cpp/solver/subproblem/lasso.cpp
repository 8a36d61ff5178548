#include "solver/subproblem/lasso.hpp"

#include "linalg/cholesky.hpp"

namespace fastsgd {
namespace {

class Lasso {
 public:
  Lasso(const ColMajorMatrix& hessian, const Array& gradient, const Array& l1, const Array& x,
        Executor& executor)
      : y(x),
        hessian_(hessian),
        gradient_(gradient),
        l1_(l1),
        executor_(executor),
        hessian_vector_product_(Vector::Zero(x.size())) {}

  // This and take_newton_step() return a lower bound on the decrease of the objective.
  double run_coordinate_pass() {
    double decrease = 0;
    for (Index c = 0; c < y.size(); ++c) {
      decrease += minimize_coordinate(c);
      if (c % 512 == 511) executor_.check_cancellation();
    }
    return decrease;
  }

  // A Newton step that preserves the signs. `is_blocked` receives whether a coordinate stopped at zero.
  double take_newton_step(bool& is_blocked) {
    const std::vector<Index> list = find_support();
    is_blocked = false;
    if (list.empty()) return 0;
    const Array from = y(list);
    const Vector derivative = compute_derivatives(list);
    Cholesky factor(std::ssize(list));
    factor.matrix() = hessian_(list, list);
    factor.factor(Array::Ones(from.size()), &executor_);
    const Array step = factor.solve(-derivative);
    const auto try_point = [&](const Array& to, double min_decrease) {
      const Vector change = to - from;
      Vector product = Vector::Zero(y.size());
      for (Index s = 0; s < change.size(); ++s) product += change[s] * hessian_.col(list[s]);
      const double decrease = -change.dot(derivative + 0.5 * product(list));
      if (!(decrease > min_decrease)) return 0.0;
      hessian_vector_product_ += product;
      y(list) = to;
      return decrease;
    };
    const Array breakpoint_step = compute_breakpoint_steps(l1_(list), from, step);
    is_blocked = (breakpoint_step <= 1).any();
    const double decrease = try_point((breakpoint_step <= 1).select(0.0, from + step),
                                      -0.25 * is_blocked * derivative.dot(step.matrix()));
    if (decrease > 0 || !is_blocked) return decrease;
    if (const double path_decrease = try_point(follow_breakpoints(list, from, step, factor), 0);
        path_decrease > 0)
      return path_decrease;
    return try_point(
        (breakpoint_step <= breakpoint_step.minCoeff()).select(0.0, from + breakpoint_step.minCoeff() * step),
        0);
  }

  Array y;

 private:
  double minimize_coordinate(Index c) {
    const double curvature = hessian_(c, c),
                 best = solve_coordinate(y[c], gradient_[c] + hessian_vector_product_[c], curvature, l1_[c]);
    const double change = best - y[c];
    y[c] = best;
    if (change != 0) hessian_vector_product_ += change * hessian_.col(c);
    return 0.5 * curvature * change * change;
  }

  std::vector<Index> find_support() const {
    std::vector<Index> list;
    for (Index c = 0; c < y.size(); ++c) {
      if ((y[c] != 0 || l1_[c] == 0) && hessian_(c, c) > kMinCoordinateCurvature) list.push_back(c);
    }
    return list;
  }
  Array compute_derivatives(std::span<const Index> list) const {
    return gradient_(list) + l1_(list) * y(list).sign() + hessian_vector_product_(list).array();
  }

  // Follows the step to each zero crossing in turn, and continues with that coordinate fixed at zero. Fixing
  // one is a rank-one update of the inverse Hessian, so one factorization suffices.
  Array follow_breakpoints(std::span<const Index> list, Array point, Array step, const Cholesky& factor) {
    std::vector<std::pair<Index, Vector>> fixed;
    for (Index next; fixed.size() < list.size();) {
      const double breakpoint_step = compute_breakpoint_steps(l1_(list), point, step).minCoeff(&next);
      if (breakpoint_step >= 1) return point + step;
      point += breakpoint_step * step;
      point[next] = 0;
      Vector column = factor.solve(Vector::Unit(point.size(), next));
      for (const auto& [s, earlier] : fixed) column -= column[s] * earlier;
      if (!(column[next] > 0)) break;
      fixed.emplace_back(next, column / column[next]);
      step = (1 - breakpoint_step) * (step - step[next] * fixed.back().second.array());
      for (const auto& [s, earlier] : fixed) step[s] = 0;
      executor_.check_cancellation();
    }
    return point;
  }

  const ColMajorMatrix& hessian_;
  const Array& gradient_;
  const Array& l1_;
  Executor& executor_;
  Vector hessian_vector_product_;  // H d
};

}  // namespace

Array solve_lasso(const ColMajorMatrix& hessian, const Array& gradient, const Array& l1, const Array& x,
                  double accuracy, Executor& executor) {
  Lasso lasso(hessian, gradient, l1, x, executor);
  double total = 0;
  for (int iteration = 0; iteration < 30; ++iteration) {
    double decrease = lasso.run_coordinate_pass();
    if (iteration > 0 && decrease <= accuracy * accuracy * total) break;
    for (int pass = 0; pass < 10; ++pass) decrease += lasso.run_coordinate_pass();
    bool is_blocked = true;
    for (int attempt = 0; is_blocked && attempt < 2; ++attempt) {
      decrease += lasso.take_newton_step(is_blocked);
      executor.check_cancellation();
    }
    total += decrease;
    if (!is_blocked && decrease <= accuracy * total) break;
  }
  return lasso.y;
}

}  // namespace fastsgd
