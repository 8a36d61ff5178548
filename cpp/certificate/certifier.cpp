#include "certificate/certifier.hpp"
#include "certificate/newton_gap.hpp"
#include "certificate/penalty_gap.hpp"

namespace fastsgd {
namespace {

constexpr double kSaturatedCurvatureFraction =
    1e-9;  // of F0: a row with less curvature is far along an asymptote

}  // namespace

Vector Certifier::find_separating_direction(const Vector& x, const Evaluation& evaluation) {
  // One misclassified row would add about F0 / row_count to F.
  if (!oracle_.problem().may_lack_minimum() ||
      !(evaluation.value * evaluation.batch.size() < criterion_.get_null_objective_estimate().sum()))
    return {};
  return oracle_.find_recession_direction({x, evaluation, Vector(), std::nullopt, kInfinity, false});
}

Certificate Certifier::certify(const CertificateRequest& request) {
  const Vector& x = request.x;
  const Evaluation& evaluation = request.evaluation;
  const double tol = request.tol;
  if (!std::isfinite(evaluation.value)) return {evaluation.value};
  const GlmProblem& problem = oracle_.problem();
  const bool may_lack_minimum = problem.may_lack_minimum();
  Array gaps = may_lack_minimum ? Array::Constant(evaluation.values.size(), kInfinity)
                                : evaluation.values;  // no loss is negative
  const auto is_sufficient = [&](const Array& bounds) {
    return criterion_.is_within_tolerance(evaluation.values, bounds, tol);
  };
  const auto try_newton_gap = [&](bool uses_all_rows) {
    const std::unique_ptr<DualSystem> system =
        oracle_.make_dual_system(*request.hessian, evaluation, uses_all_rows);
    gaps = gaps.min(compute_newton_gap(*system,
                                       problem.penalty().compute_min_norm_subgradient(x, evaluation.gradient),
                                       evaluation.values, is_sufficient));
    // Rows whose dual variables are interior cannot move along a recession direction.
    return may_lack_minimum && is_sufficient(gaps) && system->spans_all_directions();
  };
  const auto structure = request.hessian ? std::optional(request.hessian->structure()) : std::nullopt;

  if (!is_sufficient(gaps) && structure && structure->bounds_gap(problem.layout()) && try_newton_gap(false))
    return criterion_.make_certificate(evaluation.values, gaps, tol);
  if (GlmEvaluator* model = oracle_.get_local_evaluator(); model && !is_sufficient(gaps)) {
    const double allowed_gap = tol * criterion_.estimate_scale(evaluation.values, tol);
    const Array estimate = compute_penalty_gap(*model, x, evaluation, allowed_gap);
    estimated_gap_ = estimate.sum();
    if (request.allows_expensive_bounds ? estimate.allFinite() : is_sufficient(estimate))
      gaps = gaps.min(problem.layout().fits_intercept ? compute_penalty_gap_with_intercept(
                                                            *model, x, evaluation, allowed_gap, is_sufficient)
                                                      : estimate);
  }
  if (!is_sufficient(gaps) && structure && !structure->is_full(problem.layout()) &&
      request.allows_expensive_bounds)
    try_newton_gap(true);
  if (may_lack_minimum) {
    const double saturated_curvature =
        kSaturatedCurvatureFraction *
        std::max(evaluation.value, criterion_.get_null_objective_estimate().sum());
    Vector direction = oracle_.find_recession_direction(
        {x, evaluation, request.last_step, structure, saturated_curvature, is_sufficient(gaps)});
    if (direction.size() > 0)
      return {.objective = evaluation.value, .recession_direction = std::move(direction)};
  }
  return criterion_.make_certificate(evaluation.values, gaps, tol);
}

}  // namespace fastsgd
