#include "solver/subproblem/owl_qn.hpp"

#include "solver/subproblem/lasso.hpp"

namespace fastsgd {

void OwlQn::set_correlated_pairs(std::span<const std::pair<Index, Index>> candidates) {
  const Array& diagonal = hessian_.diagonal();
  pairs_.resize(candidates.size());
  const int task_count = executor_.choose_task_count(2e3 * candidates.size());
  executor_.run(task_count, [&](int task_index) {
    for (size_t t = task_index; t < candidates.size(); t += task_count) {
      const auto [a, b] = candidates[t];
      const double correlation =
          hessian_.compute_entry(a, b) / (std::sqrt(diagonal[a]) * std::sqrt(diagonal[b]));
      pairs_[t] = {a, b, std::clamp(correlation, -0.999, 0.999)};
    }
  });
  std::erase_if(pairs_, [](const CorrelatedPair& pair) { return !(std::abs(pair.correlation) > 0.5); });
  std::ranges::stable_sort(pairs_, {},
                           [](const CorrelatedPair& pair) { return -std::abs(pair.correlation); });
  std::vector<bool> is_paired(y_.size());
  std::vector<CorrelatedPair> disjoint_pairs;
  for (const CorrelatedPair& pair : pairs_) {
    if (is_paired[pair.first] || is_paired[pair.second]) continue;
    is_paired[pair.first] = is_paired[pair.second] = true;
    disjoint_pairs.push_back(pair);
  }
  pairs_ = std::move(disjoint_pairs);
}

// `inverse_sqrt` is of the diagonal, and zero for fixed coordinates.
Vector OwlQn::precondition(const Vector& v, const Array& inverse_sqrt) const {
  Array scaled = v.array() * inverse_sqrt;
  for (const auto [a, b, correlation] : pairs_) {
    if (inverse_sqrt[a] == 0 || inverse_sqrt[b] == 0) continue;
    const double first = scaled[a], second = scaled[b], determinant = 1 - correlation * correlation;
    scaled[a] = (first - correlation * second) / determinant;
    scaled[b] = (second - correlation * first) / determinant;
  }
  return 0.5 * scaled * inverse_sqrt;  // columns are correlated, so full steps would overshoot
}

std::vector<Index> OwlQn::list_active_coordinates(bool includes_zeros) const {
  std::vector<Index> list;
  for (Index c = 0; c < y_.size(); ++c) {
    if ((includes_zeros || y_[c] != 0 || l1_[c] == 0) && hessian_.diagonal()[c] > kMinCoordinateCurvature)
      list.push_back(c);
  }
  return list;
}

void OwlQn::update_secant_pair(const Array& smooth_gradient) {
  if (last_y_.size() > 0) {
    const Array change = smooth_gradient - last_smooth_gradient_;
    Vector s = change.isNaN().select(0.0, y_ - last_y_),
           y = (change.isNaN() || s.array() == 0).select(0.0, change);
    if (s.dot(y) > 1e-6 * (s.array().square() * hessian_.diagonal()).sum())
      memory_.add(std::move(s), std::move(y));
  }
  last_y_ = y_;
  last_smooth_gradient_ = smooth_gradient;
}

// Returns false if the objective cannot decrease along `step`.
bool OwlQn::step_along(std::span<const Index> list, const Array& derivative, const Array& step) {
  const double descent_rate = -(step * derivative).sum(), curvature = hessian_.set_direction(list, step);
  const Array breakpoint_step = compute_breakpoint_steps(l1_(list), y_(list), step),
              coordinate_curvature = step.square() * hessian_.diagonal()(list);
  double t = curvature > 0 ? descent_rate / curvature : breakpoint_step.minCoeff();
  if (!(descent_rate > 0 && t < kInfinity)) return false;
  // The increase from clipping at zero must not exceed the step's decrease.
  while (((t - breakpoint_step).max(0.0).square() * coordinate_curvature).sum() >
         t * (descent_rate - 0.5 * t * curvature))
    t *= 0.7;
  hessian_.take_step(t);
  for (Index s = 0; s < step.size(); ++s) {
    y_[list[s]] += t * step[s];
    if (breakpoint_step[s] <= t) hessian_.update_coordinate(list[s], -std::exchange(y_[list[s]], 0));
  }
  return true;
}

OwlQn::DescentStatus OwlQn::run_descent(double reduction, int max_steps, const Array* tolerances) {
  double target_squared_norm = 0, descent_rate = 0;
  Array step = Array::Zero(y_.size());
  bool appears_converged = false;
  for (Index c = 0; c < y_.size(); ++c) {
    if (!(hessian_.diagonal()[c] > kMinCoordinateCurvature)) minimize_coordinate(c);
  }
  for (int steps = 0; steps < max_steps; ++steps) {
    const bool admits_zeros = steps % 8 == 0 || appears_converged;
    std::vector<Index> list = list_active_coordinates(admits_zeros);
    Array smooth_gradient = Array::Constant(y_.size(), kNaN), derivative = Array::Zero(y_.size()),
          inverse_sqrt = derivative;
    smooth_gradient(std::span(list)) = gradient_(std::span(list)) + hessian_.compute_products(list);
    update_secant_pair(smooth_gradient);
    for (const Index c : list)
      derivative[c] = compute_min_norm_subgradient(y_[c], smooth_gradient[c], l1_[c]);
    std::erase_if(list, [&](Index c) { return y_[c] == 0 && derivative[c] == 0; });
    for (const Index c : list) inverse_sqrt[c] = 1 / std::sqrt(hessian_.diagonal()[c]);

    const double squared_norm = (derivative * inverse_sqrt).square().sum();
    if (steps == 0) target_squared_norm = reduction * squared_norm;
    const bool within_tolerance = tolerances && (derivative.abs() <= *tolerances).all();
    appears_converged = within_tolerance || squared_norm <= target_squared_norm;
    if (appears_converged && (admits_zeros || !tolerances))
      return within_tolerance ? DescentStatus::within_tolerance : DescentStatus::reduced;
    if (tolerances && steps > 0 && (step * derivative).sum() > descent_rate)
      return DescentStatus::stalled;  // the loss is far from quadratic
    if (list.empty()) continue;

    step = memory_.apply(-derivative, [&](const Vector& v) { return precondition(v, inverse_sqrt); });
    // An entering coordinate stays in its orthant.
    step = (y_ == 0 && l1_ > 0 && step * derivative > 0).select(0.0, step);
    const std::span<const Index> active = list;
    descent_rate = -(step * derivative).sum();
    if (!step_along(active, derivative(active), step(active))) return DescentStatus::stalled;
    if (tolerances) hessian_.relinearize();
  }
  return DescentStatus::stalled;
}

void OwlQn::minimize_coordinate(Index c) {
  const double best =
      solve_coordinate(y_[c], gradient_[c] + hessian_.compute_product(c), hessian_.diagonal()[c], l1_[c]);
  const double change = best - std::exchange(y_[c], best);
  if (change != 0) hessian_.update_coordinate(c, change);
  if (c % 512 == 511) executor_.check_cancellation();
}

void OwlQn::solve(double reduction) {
  // L-BFGS stalls where many rare columns are nearly collinear, and there coordinate descent is effective.
  for (int iteration = 0; iteration < 3 && run_descent(reduction, 60, nullptr) == DescentStatus::stalled;
       ++iteration) {
    for (Index visits = 0; visits < 10 * y_.size(); ++visits) minimize_coordinate(visits % y_.size());
    last_y_.resize(0);
  }
}

}  // namespace fastsgd
