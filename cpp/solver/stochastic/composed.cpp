#include "solver/stochastic/composed.hpp"

namespace fastsgd {
namespace {

constexpr double kMinStalledEpochs = 20;  // without a new best score, before a stall is reported

}  // namespace

ComposedMinimizer::ComposedMinimizer(Objective& objective, Vector start, const Composition& composition,
                                     std::uint64_t seed)
    : state_{objective, seed}, name_(composition.name) {
  state_.x = std::move(start);
  state_.applies_prox = objective.has_l1();
  state_.batch_rule = Registry<BatchRule>::make(composition.batch.name, composition.batch.options, state_);
  state_.sampler =
      Registry<Sampler>::make(objective.is_infinite() ? "WithReplacement" : composition.sampling.name,
                              composition.sampling.options, state_);
  state_.direction_rule =
      Registry<Direction>::make(composition.direction.name, composition.direction.options, state_);
  step_rule_ = composition.make_step(state_);
  if (composition.average) {
    average_ = state_.x;
    sum_.setZero(objective.dimension());
  }
}

Batch ComposedMinimizer::draw_batch(Index current_size, Index size) {
  if (state_.objective.is_infinite())
    return Batch::stratified(Objective::kInfiniteRowCount, size - current_size, 0);  // only its size matters
  rows_.resize(current_size);
  state_.sampler->draw(size - current_size, rows_);
  return Batch::from_indices(std::span(rows_).subspan(current_size), state_.sampler->get_row_factors());
}

// Grows the batch until the batch rule accepts its size, evaluating only the added rows. A batch of n rows is
// the full dataset, regardless of the sampler.
void ComposedMinimizer::evaluate_batch() {
  Objective& objective = state_.objective;
  const Index n = objective.rows();
  for (Index current_size = 0, size = state_.batch_size; size > current_size;
       current_size = std::exchange(size, std::min(n, state_.batch_rule->get_revised_size(state_)))) {
    state_.batch_size = size;
    if (size == n && next_point_.size() > 0 && next_point_ == state_.x) {
      std::swap(state_.evaluation, next_evaluation_);
    } else if (current_size == 0) {
      objective.evaluate(state_.x, size == n ? Batch::all(n) : draw_batch(0, size), state_.evaluation);
    } else if (size == n) {
      objective.extend(state_.x, Batch::all(n), Batch::all(n), state_.evaluation);
    } else {
      const Batch added_rows = draw_batch(current_size, size);
      const Batch merged_batch = objective.is_infinite()
                                     ? draw_batch(0, size)
                                     : Batch::from_indices(rows_, state_.sampler->get_row_factors());
      objective.extend(state_.x, added_rows, merged_batch, state_.evaluation);
    }
    if (objective.has_l1())
      state_.subgradient = objective.compute_min_norm_subgradient(state_.x, state_.evaluation.gradient);
    // At a stationary point, the batch of an infinite dataset would grow without bound.
    if (objective.is_infinite() &&
        size > 2 * std::max(state_.previous_batch_size, objective.get_epoch_row_count()))
      break;
  }
  next_point_.resize(0);
}

IterationSummary ComposedMinimizer::take_step(const IterationRequest&) {
  Objective& objective = state_.objective;
  Direction& direction = *state_.direction_rule;
  ++state_.iteration;
  state_.previous_batch_size =
      std::exchange(state_.batch_size, std::min(objective.rows(), state_.batch_rule->get_next_size(state_)));
  direction.look_ahead(state_);
  evaluate_batch();
  direction.compute_direction(state_);
  const double step = state_.last_step = step_rule_->compute_step_size(state_);

  const bool uses_secant_pair = direction.uses_secant_pairs() || step_rule_->uses_secant_pairs();
  const Vector previous_x = uses_secant_pair ? state_.x : Vector();
  direction.apply_step(state_, step);
  if (uses_secant_pair) {
    objective.evaluate_again(state_.x, state_.evaluation, next_evaluation_);
    if (next_evaluation_.batch.is_full() && !objective.is_random()) next_point_ = state_.x;
    const SecantPair secant{step, state_.x - previous_x,
                            next_evaluation_.gradient - state_.evaluation.gradient};
    direction.update_secant_pair(state_, secant);
    step_rule_->update_secant_pair(state_, secant);
  }
  if (is_averaged()) sum_ += state_.x;

  const double m = static_cast<double>(state_.batch_size);
  return {
      .rows_drawn = m,
      .objective = state_.evaluation.value,
      .batch_size = m,
      .step_size = step,
      .gradient_norm = state_.get_min_norm_subgradient().norm(),
      .noise = m > 1 ? std::sqrt(state_.evaluation.variance / m * (1 - state_.get_batch_fraction())) : kNaN};
}

IterationSummary ComposedMinimizer::run_iteration(const IterationRequest& request) {
  IterationSummary summary = take_step(request);
  if (is_averaged()) average_ = sum_ / static_cast<double>(state_.iteration);
  const double n = static_cast<double>(state_.objective.get_epoch_row_count()),
               epochs_before = std::floor(rows_drawn_ / n);
  rows_drawn_ += summary.rows_drawn;
  state_.epoch = rows_drawn_ / n;
  epoch_row_count_ += summary.rows_drawn;
  epoch_objective_sum_ += summary.rows_drawn * summary.objective;
  if (std::floor(state_.epoch) > epochs_before) end_epoch(request.tol, summary);
  summary.diverged |= !(summary.objective < 1e200);
  return summary;
}

void ComposedMinimizer::end_epoch(double tol, IterationSummary& summary) {
  const double mean_objective = std::exchange(epoch_objective_sum_, 0) / std::exchange(epoch_row_count_, 0);
  step_rule_->end_epoch(mean_objective);
  state_.direction_rule->end_epoch(mean_objective);
  summary.epoch_score = mean_objective;
  if (tol == 0) return;
  const double min_improvement = evaluate_epoch(mean_objective, tol, summary), score = summary.epoch_score;
  const double improvement = std::exchange(last_score_, score) - score;
  if (!(score < 1e200)) return;
  const bool is_full_batch = state_.get_batch_fraction() == 1;
  if (score < best_score_ - min_improvement) {
    best_score_ = score;
    best_epoch_ = state_.epoch;
  } else if (state_.epoch - best_epoch_ > std::max(kMinStalledEpochs, best_epoch_ / 2)) {
    summary.diverged = score - best_score_ > 99 * std::abs(best_score_) && improvement < 0;
    const std::string cause =
        is_full_batch ? "the steps no longer decrease the objective, as with badly scaled features"
                      : step_rule_->get_stall_cause();
    summary.failure = "Stalled before convergence: " + cause + ". Use solver='auto'" +
                      (is_full_batch ? "." : ", or a growing batch.");
  }
}

}  // namespace fastsgd
