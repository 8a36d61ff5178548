#include "solver/newton/smooth_subproblem.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "model/precise_gradient.hpp"
#include "model/smoothness.hpp"

namespace fastsgd {
namespace {

constexpr int kMaxStepsOnPartialBatch = 6;
constexpr int kMaxStalledSmoothSteps = 4;
constexpr double kExpensiveRebuildPasses = 4;  // over the batch

}  // namespace

// Under a strong penalty, a block for each class takes only two or three times the steps of one across them.
bool SmoothSubproblem::prefers_class_blocks() const {
  const double max_passes = std::max(1.0, 2 * kSmallProblemCycles / state_.costs.get_pass_cycles());
  const GlmEvaluator* const model = state_.oracle.get_local_evaluator();
  return model && !state_.oracle.choose_hessian_structure(max_passes).spans_classes &&
         !state_.problem.penalty().has_unpenalized_features() && estimate_row_condition(*model) < 150;
}

SmoothSubproblem::SmoothSubproblem(NewtonState& state) : state_(state) {
  HessianStructure structure =
      state.oracle.choose_hessian_structure(get_max_factorization_passes(state.costs.is_sparse));
  if (!structure.has_all_features) hessian_ = state.oracle.make_hessian({false, false, true});
  // With an unpenalized feature, only the Newton step gives a duality gap, so the whole Hessian is worth far
  // more.
  if (state.problem.penalty().has_unpenalized_features())
    structure = state.oracle.choose_hessian_structure(3000);
  if (structure.spans_classes && prefers_class_blocks()) structure.spans_classes = false;
  uses_conjugate_gradient_ = !structure.has_all_features && !hessian_;
  if (!hessian_) hessian_ = state.oracle.make_hessian(structure);
  const HessianCosts costs = hessian_->get_costs();
  state.is_small_problem =
      !state.costs.is_latency_bound && has_full_hessian() &&
      state.costs.row_count * costs.cycles_per_row + costs.factorization_cycles < kSmallProblemCycles;
}

void SmoothSubproblem::start_batch(bool is_intermediate) {
  if (!is_intermediate || uses_conjugate_gradient_ || estimate_rebuild_passes() < kExpensiveRebuildPasses)
    return rebuild();
  // The steps on this batch need only reach its noise, and the last batch's Hessian suffices for that.
  memory_.clear();
  contraction_ = 0;
  solve_newton_system();
}

void SmoothSubproblem::update_ridge(const Array& change) {
  failed_certificate_count_ = 0;
  if (uses_conjugate_gradient_ || !hessian_->update_ridge(change)) return rebuild();
  memory_.add_to_hessian([&](const Vector& s, Vector& y) { state_.layout.add_scaled(change, s, y); });
  solve_newton_system();
}

// The expected decrement of a gradient that is sampling noise alone.
double SmoothSubproblem::estimate_noise() const {
  return hessian_->get_variance_factor() * state_.current.variance *
         (1.0 / state_.current.batch.size() - 1.0 / state_.costs.row_count);
}

bool SmoothSubproblem::should_grow_batch() const {
  return !(state_.decrement > estimate_noise()) || state_.step_count >= kMaxStepsOnPartialBatch ||
         state_.stalled_step_count > 0;
}

SampleSize SmoothSubproblem::get_sample_size() const {
  // A Schur complement needs every rare feature.
  if (state_.is_small_problem || hessian_->structure().has_schur_complement) return {};
  return {.min_row_count = (has_full_hessian() ? 10.0 : 5.0) * hessian_->get_costs().block_size,
          .max_cycles = 0.4 * state_.costs.get_pass_cycles(),
          .factor = sample_factor_ * std::sqrt(state_.get_batch_fraction())};
}

// Over the batch.
double SmoothSubproblem::estimate_rebuild_passes() const {
  const HessianCosts costs = hessian_->get_costs();
  const double batch_size = state_.current.batch.size();
  return 0.3 +
         (std::min(get_sample_row_count(), batch_size) * costs.cycles_per_row + costs.factorization_cycles) /
             (batch_size * state_.costs.cycles_per_row);
}

void SmoothSubproblem::rebuild() {
  const Evaluation& evaluation = state_.current;
  hessian_->rebuild(
      evaluation,
      {get_sample_size(), {state_.curvature_floor}, state_.get_damping(), state_.random.next_bits()});
  if (bounds_gap() || state_.step_count == 0) memory_.clear();
  if (bounds_gap() && evaluation.batch.is_full())
    gap_overestimation_ = hessian_->estimate_gap_overestimation();
  const bool is_singular = state_.step_count >= kMaxStepsOnPartialBatch && has_full_hessian() &&
                           hessian_->has_null_space_component(evaluation.gradient);
  singular_rebuild_count_ = is_singular ? singular_rebuild_count_ + 1 : 0;
  if (singular_rebuild_count_ == 2) {  // the next one gets more rows, or failing that more digits
    singular_rebuild_count_ = 0;
    if (!enlarge_sample(4)) hessian_->increase_precision();
  }
  must_rebuild_ = false;
  is_hessian_built_ = true;
  steps_since_rebuild_ = failed_certificate_count_ = 0;
  decrease_since_rebuild_ = 0;
  solve_newton_system();
}

// Compares the passes still needed at the present rate with those needed after a rebuild.
bool SmoothSubproblem::should_rebuild(double target_decrement) const {
  if (must_rebuild_ || uses_conjugate_gradient_) return true;
  if (steps_since_rebuild_ == 0) return false;
  const double value = state_.current.value, decrement = state_.decrement,
               rebuild_passes = estimate_rebuild_passes();
  const double log_distance = std::log(std::max(decrement / target_decrement, 1.0));
  if (!bounds_gap())
    return decrease_since_rebuild_ > 0.03 * value && log_distance > 2 &&
           steps_since_rebuild_ >= 0.5 * rebuild_passes;
  // The certificate needs a Hessian from near the end, so after a large decrease a rebuild is due in any
  // case. An expensive one can wait until the decrease is nearly complete.
  if (has_full_hessian() && state_.current.batch.is_full() &&
      decrease_since_rebuild_ > std::max(0.01 * value, decrement))
    return state_.is_small_problem || rebuild_passes < 2 || decrement < 0.02 * value || contraction_ > 0.5;
  const double row_count = get_sample_row_count();
  const double sampling_error =
      row_count < state_.current.batch.size() ? hessian_->get_costs().block_size / row_count : 0.0;
  const double new_contraction = std::clamp(sampling_error + 2 * std::sqrt(decrement / value), 1e-4, 0.15);
  const auto count_steps = [&](double rate) { return log_distance / -std::log(std::min(rate, 0.95)); };
  return count_steps(contraction_) > count_steps(new_contraction) + rebuild_passes;
}

// Changes to a more reliable one, whose factorization costs at most `max_passes`. Returns false if there is
// none.
bool SmoothSubproblem::upgrade_linear_solver(double max_passes) {
  must_rebuild_ = true;
  memory_.clear();
  if (has_full_hessian()) {
    // An eigenvalue just below the factor's ridge can block the certificate even if the gradient has no
    // component there.
    const bool is_unresolved = state_.stalled_step_count >= 2 && hessian_->is_singular();
    return enlarge_sample(4) ||
           ((is_unresolved || hessian_->has_null_space_component(state_.current.gradient)) &&
            hessian_->increase_precision());
  }
  const HessianStructure structure = state_.oracle.choose_hessian_structure(max_passes);
  if (state_.layout.is_wide(state_.costs.row_count) || !structure.is_full(state_.layout))
    return !std::exchange(uses_conjugate_gradient_, true);
  hessian_ = state_.oracle.make_hessian(structure);
  uses_conjugate_gradient_ = false;
  is_hessian_built_ = false;
  return true;
}

bool SmoothSubproblem::enlarge_sample(double factor) {
  if (get_sample_row_count() >= state_.current.batch.size()) return false;
  sample_factor_ *= factor;
  return true;
}

void SmoothSubproblem::solve_newton_system() {
  const Evaluation& evaluation = state_.current;
  const auto precondition = [&](const Vector& v) { return hessian_->solve(v); };
  if (uses_conjugate_gradient_ && steps_since_rebuild_ == 0) {
    const auto multiply = [&](const Vector& v) {
      Vector product = state_.oracle.multiply_hessian(evaluation, state_.curvature_floor, v);
      hessian_->add_damping(v, product);
      return product;
    };
    const double forcing = std::clamp(std::sqrt(state_.decrement / evaluation.value), 1e-4, 0.05);
    state_.direction =
        solve_conjugate_gradient(multiply, precondition, evaluation.gradient, forcing, 250).direction;
  } else {
    state_.direction = -memory_.apply(evaluation.gradient, precondition);
  }
  state_.decrement = -evaluation.gradient.dot(state_.direction);
}

void SmoothSubproblem::update_secant_pair(double step_size) {
  Vector s = step_size * state_.direction, y = state_.current.gradient - state_.trial.gradient;
  if (!state_.current.batch.is_full()) hessian_->add_damping(s, y);
  if (s.dot(y) > 1e-3 * step_size * state_.decrement) memory_.add(std::move(s), std::move(y));
}

// Iterative refinement beyond what F can resolve, for as long as the steps shrink.
void SmoothSubproblem::refine_least_squares(GlmEvaluator& model) {
  const bool is_ill_conditioned = hessian_->estimate_smallest_eigenvalue() < 1e-2;
  const double scale = compute_predictor_scale(model, state_.x);
  double previous_length = 1e-3 * scale;
  for (int round = 0; round < (is_ill_conditioned ? 8 : 1); ++round) {
    const Vector step = is_ill_conditioned
                            ? Vector(-hessian_->solve(compute_precise_gradient(model, state_.x)))
                            : state_.direction;
    const double length = compute_predictor_scale(model, step);
    if (!(length < 0.5 * previous_length)) break;
    state_.x += step;
    if ((previous_length = length) < 1e-12 * scale) break;
  }
  model.evaluate(state_.x, state_.current.batch, state_.current);
  solve_newton_system();
}

// The gap of a quadratic is half the decrement, and a sample magnifies it.
bool SmoothSubproblem::expects_newton_gap(double tol) {
  return bounds_gap() && 0.6 * gap_overestimation_ * state_.decrement <= tol * state_.estimate_scale(tol);
}

bool SmoothSubproblem::expects_certificate(double tol) {
  // A small problem goes on to round-off, unless the point is moving along an asymptote.
  if (state_.is_small_problem)
    return state_.problem.may_lack_minimum() && contraction_ > 0.01 &&
           state_.decrement <= 1e-11 * state_.estimate_scale(1);
  const bool has_only_newton_gap =
      bounds_gap() && (state_.problem.penalty().has_unpenalized_features() || state_.costs.is_latency_bound);
  return expects_newton_gap(tol) ||
         (!has_only_newton_gap && state_.decrement <= 0.45 * tol * state_.estimate_scale(tol));
}

PenaltyChange SmoothSubproblem::compute_direction(double tol, bool is_new_batch) {
  const Evaluation& evaluation = state_.current;
  const double relative_target =
      state_.is_small_problem ? kDecrementRoundOff : tol / std::max(4.0, gap_overestimation_);
  if (!is_new_batch &&
      should_rebuild(evaluation.batch.is_full() ? relative_target * evaluation.value : estimate_noise())) {
    // A Hessian that was still current and gave poor steps had too few rows.
    if (evaluation.batch.is_full() && !must_rebuild_ && has_full_hessian() &&
        decrease_since_rebuild_ < 1e-3 * evaluation.value)
      enlarge_sample(2);
    rebuild();
  }
  if (uses_conjugate_gradient_)
    preconditioned_gradient_ = evaluation.gradient.dot(hessian_->solve(evaluation.gradient));
  had_current_hessian_ = steps_since_rebuild_ == 0;
  return {};
}

double SmoothSubproblem::observe_step(const StepOutcome& outcome) {
  const double previous_decrement = state_.decrement;
  ++steps_since_rebuild_;
  decrease_since_rebuild_ += outcome.previous_value - state_.current.value;
  if (uses_conjugate_gradient_) {  // the next decrement is estimated without conjugate gradients
    const Vector& gradient = state_.current.gradient;
    state_.decrement = preconditioned_gradient_ > 0 ? gradient.dot(hessian_->solve(gradient)) *
                                                          previous_decrement / preconditioned_gradient_
                                                    : 0.0;
  } else if (state_.costs.is_latency_bound) {  // the Hessian came with the gradient
    rebuild();
  } else {
    if (outcome.step_size > 0) update_secant_pair(outcome.step_size);
    solve_newton_system();
  }
  return contraction_ = state_.decrement / previous_decrement;
}

void SmoothSubproblem::assess_convergence(const StepOutcome& outcome, double tol, IterationSummary& summary) {
  summary.at_round_off = state_.decrement <= kDecrementRoundOff * state_.estimate_scale(1e-10) ||
                         (outcome.is_stalled && had_current_hessian_);
  const LossTraits& traits = state_.problem.loss().traits();
  if (summary.at_round_off && state_.is_small_problem && traits.is_quadratic &&
      traits.is_translation_invariant)
    refine_least_squares(*state_.oracle.get_local_evaluator());
  summary.requests_certificate = summary.at_round_off || expects_certificate(tol);
}

bool SmoothSubproblem::try_recover_from_stall(const StepOutcome& outcome, int stalled_step_count) {
  if (outcome.step_size < 0.1) must_rebuild_ = true;
  // Conjugate gradients are replaced once they have cost a few factorizations.
  const double passes = state_.oracle.work_counter().get_row_count() / state_.costs.row_count;
  const bool is_stalled = outcome.is_stalled || state_.step_count % 50 == 0;
  const bool is_slow =
      uses_conjugate_gradient_ && state_.oracle.choose_hessian_structure(passes / 4).has_all_features;
  return !(is_stalled || is_slow) || upgrade_linear_solver(is_stalled ? kInfinity : passes) ||
         stalled_step_count < kMaxStalledSmoothSteps;
}

Certificate SmoothSubproblem::certify(double tol, bool is_final_iteration) {
  if ((is_final_iteration && must_rebuild_) || !is_hessian_built_) rebuild();
  // Partitions have no cheap bound.
  const bool allows_expensive_bounds =
      is_final_iteration || state_.problem.penalty().has_unpenalized_features() ||
      state_.costs.is_latency_bound || state_.decrement <= 1e-6 * tol * state_.current.value;
  const bool uses_hessian =
      !bounds_gap() || allows_expensive_bounds || state_.is_small_problem || expects_newton_gap(tol);
  const Certificate certificate =
      state_.certify(uses_hessian ? hessian_.get() : nullptr, tol, allows_expensive_bounds);
  // One failure mostly means that a few rows need another step.
  if (!certificate.converged && uses_hessian && bounds_gap())
    must_rebuild_ |= ++failed_certificate_count_ > 1;
  return certificate;
}

}  // namespace fastsgd
