#include "solver/stochastic/composed_glm.hpp"

namespace fastsgd {

ComposedGlm::ComposedGlm(Objective& objective, LossOracle& oracle, Vector start,
                         const Composition& composition, FindMinimum find_minimum, std::uint64_t seed)
    : ComposedMinimizer(objective, start, composition, seed),
      oracle_(oracle),
      criterion_(oracle),
      find_minimum_(std::move(find_minimum)),
      start_(std::move(start)) {
  const bool has_single_row_batches =
      !state_.batch_rule->is_growing() && state_.batch_rule->get_next_size(state_) == 1;
  GlmEvaluator* const model = oracle.get_local_evaluator();
  if (model && model->penalty().proximal().is_l1() && has_single_row_batches &&
      state_.direction_rule->is_plain_gradient() && step_rule_->is_schedule())
    kernel_ = make_row_kernel(*model, composition.average);
}

IterationSummary ComposedGlm::take_step(const IterationRequest& request) {
  values_.resize(0);
  if (!kernel_) {
    const IterationSummary summary = ComposedMinimizer::take_step(request);
    if (std::isnan(initial_gradient_norm_)) initial_gradient_norm_ = summary.gradient_norm;
    return summary;
  }
  const Index row_count =
      static_cast<Index>(std::clamp(std::ceil(request.rows_left - 1e-6), 1.0, 1.0 * state_.objective.rows()));
  state_.batch_size = 1;
  const Index first_iteration = state_.iteration;
  const double loss =
      kernel_->run(state_, *step_rule_, draw_batch(0, row_count), is_averaged() ? &sum_ : nullptr);
  return {.rows_drawn = 1.0 * (state_.iteration - first_iteration),
          .objective = loss + oracle_.problem().penalty().evaluate(state_.x).sum(),
          .batch_size = 1,
          .step_size = state_.last_step};
}

double ComposedGlm::evaluate_epoch(double mean_objective, double tol, IterationSummary& summary) {
  const double score = summary.epoch_score =
      state_.get_batch_fraction() == 1 && !is_averaged() ? mean_objective : get_values().sum();
  if (!(score < 1e200)) return 0;
  // Inexpensive heuristics for when to request a certificate. The first is Big Batch's automatic stopping
  // rule.
  const double allowed_gap =
      tol * criterion_.estimate_scale(Array::Constant(oracle_.problem().layout().problem_count,
                                                      score / oracle_.problem().layout().problem_count),
                                      tol);
  const bool is_gradient_small =
      std::hypot(summary.gradient_norm, summary.noise) <= std::sqrt(tol) * initial_gradient_norm_;
  summary.requests_certificate =
      minimum_ ? score - minimum_->lower_bounds.sum() <= 4 * allowed_gap
               : is_gradient_small || std::min(last_score_ - score, score) <= 4 * allowed_gap;
  return 1e-4 * allowed_gap;
}

const Array& ComposedGlm::get_values() {
  if (values_.size() == 0) values_ = oracle_.compute_values(point());
  return values_;
}

Certificate ComposedGlm::certify(double tol, bool) {
  if (!get_values().allFinite()) return {get_values().sum()};
  if (!minimum_) minimum_ = find_minimum_(tol / 10);
  if (minimum_->recession_direction.size() > 0)
    return {.objective = get_values().sum(), .recession_direction = minimum_->recession_direction};
  return criterion_.make_certificate(get_values(), (get_values() - minimum_->lower_bounds).max(0.0), tol);
}

// Requires a value far above F at both the start and zero, since the noise floor alone can exceed either.
bool ComposedGlm::has_diverged(double value) {
  const auto is_far_above_value_at = [&](const Vector& x) {
    return !(value <= 100 * oracle_.compute_values(x).sum());
  };
  return is_far_above_value_at(start_) &&
         is_far_above_value_at(Vector::Zero(oracle_.problem().layout().dimension()));
}

}  // namespace fastsgd
