#include "certificate/newton_gap.hpp"

namespace fastsgd {
namespace {

constexpr int kMaxExclusions = 8;
constexpr int kMaxRefinements = 6;
// Of the squared residual in the inverse matrix's norm: over the Newton decrement, and over F.
constexpr double kRelativeResidual = 1e-8;
constexpr double kAbsoluteResidual = 1e-22;

// Independent problems are interleaved in a point.
Array dot_by_problem(const Vector& a, const Vector& b, Index problem_count) {
  return a.cwiseProduct(b).reshaped(problem_count, a.size() / problem_count).rowwise().sum();
}

}  // namespace

Array compute_newton_gap(DualSystem& system, const Vector& gradient, const Array& values,
                         const std::function<bool(const Array&)>& is_sufficient) {
  const Index problem_count = values.size();
  for (int exclusions = 0; exclusions < kMaxExclusions; ++exclusions) {
    Vector step = -system.solve(gradient);
    const Array decrement = -dot_by_problem(gradient, step, problem_count);
    if (!step.allFinite() || !is_sufficient(0.5 * decrement)) break;
    DualCorrection correction = system.apply(step);
    for (int refinements = 0; correction.infeasible_count == 0; correction = system.apply(step)) {
      if (!is_sufficient(correction.gaps) || ++refinements > kMaxRefinements)
        return Array::Constant(problem_count, kInfinity);
      // Solving for the residual would change the dual variables once more, and add at most this to the gap's
      // square root.
      const Vector residual = gradient + correction.product, increment = system.solve(residual);
      const Array squared_norm = dot_by_problem(residual, increment, problem_count).abs();
      if ((squared_norm <= kRelativeResidual * decrement + kAbsoluteResidual * values).all()) {
        if (!system.is_solution_reliable(gradient)) return Array::Constant(problem_count, kInfinity);
        return (correction.gaps.sqrt() + (correction.gap_overestimation * squared_norm).sqrt()).square();
      }
      step -= increment;
    }
    if (!system.exclude_infeasible_rows()) break;
  }
  return Array::Constant(problem_count, kInfinity);
}

}  // namespace fastsgd
