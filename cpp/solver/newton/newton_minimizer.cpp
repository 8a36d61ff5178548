#include "solver/newton/newton_minimizer.hpp"
#include "model/glm_evaluator.hpp"
#include "solver/newton/proximal_subproblem.hpp"
#include "solver/newton/smooth_subproblem.hpp"

namespace fastsgd {
namespace {

constexpr Index kBatchGrowth = 4;
constexpr double kMinCurvatureFloor = 1e-8;
// Steps below this size are resolving rows that lie on a breakpoint, and get more tries before a stall is a
// failure.
constexpr double kTinyStep = 1e-3;
constexpr int kMaxStalledTinySteps = 60;

std::string describe_failure(double value, bool may_lack_minimum) {
  if (!std::isfinite(value))
    return "The objective overflows at the starting point: rescale y, offset or init.";
  return std::string("Line search failed before convergence was proved: ") +
         (may_lack_minimum ? "there may be no minimum, as when classes are separable, or " : "") +
         "the problem is too ill-conditioned for double precision. Increase alpha or tol, or drop nearly "
         "collinear columns.";
}

}  // namespace

NewtonMinimizer::NewtonMinimizer(LossOracle& oracle, Vector start, bool is_warm, std::uint64_t seed)
    : state_(oracle, std::move(start), seed) {
  if (GlmEvaluator* model = oracle.get_local_evaluator()) model->standardize_metric();
  if (state_.problem.penalty().has_proximal_term()) {
    subproblem_ = std::make_unique<ProximalSubproblem>(state_, is_warm);
  } else {
    subproblem_ = std::make_unique<SmoothSubproblem>(state_);
  }
  first_batch_size_ = is_warm ? state_.costs.row_count : choose_first_batch_size();
}

Index NewtonMinimizer::choose_first_batch_size() const {
  const CostModel& costs = state_.costs;
  Index size = costs.row_count;
  if (state_.is_small_problem || costs.is_latency_bound || !subproblem_->supports_partial_batch())
    return size;
  const double min_size =
      std::max(4.0 * state_.layout.feature_count, 1024.0) * costs.row_count / costs.effective_row_count;
  while (size / kBatchGrowth >= min_size) size = (size + kBatchGrowth - 1) / kBatchGrowth;
  return size;
}

void NewtonMinimizer::start_batch(Index size) {
  const Index previous_size = state_.current.batch.size();
  const double previous_value = state_.current.value;
  GlmEvaluator* const model = state_.oracle.get_local_evaluator();
  const Batch batch = model ? model->data().sample(size, state_.random.next_bits()) : Batch::all(size);
  state_.oracle.evaluate(state_.x, batch, state_.curvature_floor, state_.current);
  const bool has_grown = previous_size > 0 && previous_size < size;
  if (has_grown && state_.problem.loss().traits().has_log_link()) backtrack_toward_null_model(previous_value);
  state_.reset_counters();
  subproblem_->start_batch(has_grown && size < state_.costs.row_count);
}

// Under a log link, an outlier that the last batch missed can overflow, or be so far up the exponential that
// each step lowers its predictor by only 1. Then the point moves toward the null model for as long as that
// decreases F.
void NewtonMinimizer::backtrack_toward_null_model(double previous_value) {
  NewtonState& s = state_;
  if (std::isnan(previous_value) || s.current.value <= 10 * previous_value) return;
  const Vector null_point = s.oracle.get_null_point();
  for (int halvings = 0; halvings < 500 && !(s.current.value <= 10 * previous_value); ++halvings) {
    Vector midpoint = 0.5 * (s.x + null_point);
    s.oracle.evaluate(midpoint, s.current.batch, s.curvature_floor, s.trial);
    if (std::isfinite(s.current.value) && !(s.trial.value < s.current.value)) return;
    s.x = std::move(midpoint);
    std::swap(s.current, s.trial);
    s.oracle.executor().check_cancellation();
  }
}

// The unit step is nearly always right, so it is tried with a full evaluation. Other sizes are then tried on
// the line between the two ends. A proximal penalty is bounded by its chord, and so allows no longer step.
// Leaves the result in `trial`.
double NewtonMinimizer::search_line(const PenaltyChange& penalty_change, double curvature_floor) {
  NewtonState& s = state_;
  if (!(s.decrement > 0 && s.decrement < kInfinity)) return 0;
  const Penalty& penalty = s.problem.penalty();
  const auto evaluate_step = [&](double step) {
    s.oracle.evaluate(s.x + step * s.direction, s.current.batch, curvature_floor, s.trial);
  };
  evaluate_step(1);
  const double unevaluated_change = (1 - 1 / penalty_change.continuation_factor) * penalty_change.value;
  const LinePoint start{0, s.current.value, -s.decrement},
      unit{1, s.trial.value + unevaluated_change, s.trial.gradient.dot(s.direction) + penalty_change.value};
  // Where each trial is a round, any sufficient decrease is accepted.
  const bool is_latency_bound = s.costs.is_latency_bound;
  const double max_derivative =
      is_latency_bound ? kInfinity : (s.is_small_problem ? 0.25 : 0.7) * s.decrement;
  const bool satisfies_curvature_condition =
      unit.derivative <= max_derivative &&
      (penalty.has_proximal_term() || -unit.derivative <= max_derivative);
  if (satisfies_armijo_condition(start, unit, 1e-4) && satisfies_curvature_condition) return 1;
  if (is_latency_bound && s.decrement <= 1e-15 * start.value) return 0;

  const std::unique_ptr<Line> line = s.oracle.make_line(s.x, s.current, s.direction, s.trial);
  const double proximal_value = penalty.has_proximal_term() ? penalty.proximal().evaluate(s.x).sum() : 0.0;
  const auto evaluate_line = [&](double t) {
    const LinePoint smooth = (*line)(t);
    return LinePoint{t, smooth.value + proximal_value + t * penalty_change.value,
                     smooth.derivative + penalty_change.value};
  };
  // Where the curvature jumps, the exact size matters. Elsewhere a rough one saves trials.
  const double wolfe_c2 = is_latency_bound                                                          ? 0.9
                          : s.problem.loss().traits().has_unattained_infimum && !s.is_small_problem ? 0.3
                                                                                                    : 0.05;
  const double step = search_wolfe(evaluate_line, start, unit, wolfe_c2).step;
  if (step != 0 && step != 1) evaluate_step(step);
  return std::isfinite(s.trial.value) ? step : 0.0;
}

// Returns the step size, or 0. The curvature floor decreases tenfold after a step of at least 0.5, and
// otherwise increases tenfold.
double NewtonMinimizer::take_step(const PenaltyChange& penalty_change) {
  NewtonState& s = state_;
  const double value = s.current.value;
  // Near the minimum, a gradual decrease would cost rounds.
  const bool uses_min_floor = s.costs.is_latency_bound && s.decrement < 1e-3 * value;
  const double lower_floor =
      uses_min_floor ? kMinCurvatureFloor : std::max(0.1 * s.curvature_floor, kMinCurvatureFloor);
  const double step = search_line(penalty_change, lower_floor);
  s.curvature_floor =
      step < 0.5 && s.decrement > 1e-11 * value ? std::min(10 * s.curvature_floor, 1.0) : lower_floor;
  if (step == 0) return 0;
  s.x += step * s.direction;
  std::swap(s.current, s.trial);
  return step;
}

IterationSummary NewtonMinimizer::summarize(double step_size) const {
  const Evaluation& evaluation = state_.current;
  const Penalty& penalty = state_.problem.penalty();
  const double size = static_cast<double>(evaluation.batch.size());
  return {.rows_drawn = size,
          .objective = evaluation.value,
          .batch_size = size,
          .step_size = step_size,
          .gradient_norm = penalty.has_proximal_term()
                               ? penalty.compute_min_norm_subgradient(state_.x, evaluation.gradient).norm()
                               : evaluation.gradient.norm(),
          .noise = std::sqrt(evaluation.variance * (1 / size - 1.0 / state_.costs.row_count))};
}

IterationSummary NewtonMinimizer::run_iteration(const IterationRequest& request) {
  NewtonState& s = state_;
  const Index batch_size = s.current.batch.size();
  const bool is_new_batch =
      batch_size == 0 || (!s.current.batch.is_full() && subproblem_->should_grow_batch());
  if (is_new_batch) start_batch(batch_size == 0 ? first_batch_size_ : batch_size * kBatchGrowth);
  if (is_new_batch && batch_size > 0 && s.current.batch.is_full() &&
      subproblem_->expects_certificate(request.tol)) {
    IterationSummary summary = summarize(0);
    summary.requests_certificate = true;
    return summary;
  }

  const PenaltyChange penalty_change = subproblem_->compute_direction(request.tol, is_new_batch);
  const double previous_value = s.current.value;
  StepOutcome outcome{take_step(penalty_change), previous_value};
  ++s.step_count;
  outcome.contraction = subproblem_->observe_step(outcome);
  outcome.is_stalled =
      outcome.step_size == 0 ||
      (!(previous_value - s.current.value > 1e-14 * previous_value) && !(outcome.contraction < 0.5));
  s.stalled_step_count =
      outcome.is_stalled && subproblem_->is_continuation_finished() ? s.stalled_step_count + 1 : 0;

  IterationSummary summary = summarize(outcome.step_size);
  if (!is_solving_full_problem()) return summary;
  subproblem_->assess_convergence(outcome, request.tol, summary);
  if (request.tol > 0) separating_direction_ = s.certifier.find_separating_direction(s.x, s.current);
  summary.requests_certificate |= separating_direction_.size() > 0;
  summary.requests_fallback = s.step_count >= 20 || s.stalled_step_count >= 2;
  const bool is_tiny = outcome.step_size > 0 && outcome.step_size < kTinyStep;
  if (!subproblem_->try_recover_from_stall(outcome, s.stalled_step_count) &&
      (!is_tiny || s.stalled_step_count >= kMaxStalledTinySteps))
    summary.failure = describe_failure(s.current.value, s.problem.may_lack_minimum());
  return summary;
}

Certificate NewtonMinimizer::certify(double tol, bool is_final_iteration) {
  if (separating_direction_.size() > 0)
    return {.objective = state_.current.value, .recession_direction = separating_direction_};
  return state_.current.batch.is_full() ? subproblem_->certify(tol, is_final_iteration) : Certificate{};
}

// The loss is unchanged, so no row is read. Partitions would keep the old penalty.
bool NewtonMinimizer::rescale_penalty_state(double ratio) {
  Evaluation& evaluation = state_.current;
  if (evaluation.batch.size() == 0 || !evaluation.batch.is_full() || state_.costs.is_latency_bound)
    return false;
  const double added_fraction = 1 - 1 / ratio;
  const Array change = added_fraction * state_.problem.penalty().quadratic().strengths();
  state_.layout.add_scaled(change, state_.x, evaluation.gradient);
  evaluation.values += added_fraction * state_.problem.penalty().evaluate(state_.x);
  evaluation.value = evaluation.values.sum();
  state_.reset_counters();
  subproblem_->update_ridge(change);
  return true;
}

}  // namespace fastsgd
