#include "solver/composite/augmented_lagrangian.hpp"

namespace fastsgd {
namespace {

constexpr int kMaxFailedMultiplierRounds = 6;
constexpr int kMaxRoundOffMultiplierRounds = 20;

}  // namespace

AugmentedLagrangian::AugmentedLagrangian(GlmEvaluator& model, const Vector& start, bool is_warm,
                                         std::uint64_t seed)
    : model_(model), start_(start), multipliers_(Array::Zero(model.rows())), offsets_(multipliers_) {
  const Observations& observations = model.observations();
  for (Index i = 0; observations.offset && i < model.rows(); ++i) offsets_[i] = observations.offset_at(i, 0);
  // The initial smoothing parameter is about the size of a residual.
  smoothing_.smoothing_parameter = 1;
  if (observations.classes == 0) {
    Evaluation sample;
    model.evaluate(start, Batch::stratified(model.rows(), 1024, 0), sample);
    const double loss = sample.value - model.penalty().evaluate(start).sum();
    smoothing_.smoothing_parameter = loss > 0 ? 2 * loss : 1;
  }

  initial_parameter_ = smoothing_.smoothing_parameter;
  Observations shifted = observations;
  shifted.offset = offsets_.data();
  shifted.offset_stride = 1;
  smoothed_ = std::make_unique<GlmEvaluator>(
      model.data(), shifted, model.problem().with_loss(model.loss().make_smoothed(&smoothing_)),
      model.weights().mean);
  newton_.emplace(smoothed_oracle_.emplace(*smoothed_), start, is_warm, seed);
}

// Uses the predictors that Newton's method has cached.
double AugmentedLagrangian::compute_true_value() {
  const Evaluation& evaluation = newton_->state().current;
  PartialSums sums(1, model_.choose_loss_task_count(evaluation.batch));
  model_.for_each_loss_block(
      evaluation.batch, evaluation.predictors,
      [&](int task_index, LossBlock& scratch, Index, const RowIndices& rows, LossRows inputs) {
        for (Index i = 0; i < inputs.count; ++i)
          scratch.predictors[i] = i < rows.count ? inputs.predictor[i] - smoothing_.smoothing_parameter *
                                                                             multipliers_[rows.index[i]]
                                                 : 0.0;
        inputs.predictor = scratch.predictors.data();
        model_.loss().evaluate(inputs, sums.get_task_sums(task_index), scratch.derivatives.data());
      });
  return sums.compute_total()[0] + model_.penalty().evaluate(point())[0];
}

// A small parameter approximates the true loss well, but is ill-conditioned for Newton's method.
double AugmentedLagrangian::choose_smoothing_parameter() const {
  const double smoothing_parameter = smoothing_.smoothing_parameter;
  // With accurate multipliers any parameter gives the solution, and a large one leaves less round-off in the
  // gradient.
  if (has_failed_) return std::min(initial_parameter_, 100 * smoothing_parameter);
  const bool is_converging_fast = round_count_ > 0 && smoothing_gap_ < 0.03 * last_smoothing_gap_;
  if (is_converging_fast || steps_in_round_ > 15 || smoothing_gap_ < 1e3 * round_off_ ||
      smoothing_parameter < 1e-7 * initial_parameter_)
    return smoothing_parameter;
  return smoothing_parameter / (steps_in_round_ > 3 ? 1.5 : 3);
}

void AugmentedLagrangian::start_round(double smoothing_parameter) {
  const Evaluation& evaluation = newton_->state().current;
  const Observations& observations = model_.observations();
  last_smoothing_gap_ = smoothing_gap_;
  PartialSums sums(1, model_.choose_loss_task_count(evaluation.batch));
  model_.for_each_loss_block(
      evaluation.batch, evaluation.predictors,
      [&](int task_index, LossBlock& scratch, Index first, const RowIndices& rows, const LossRows& inputs) {
        double unused = 0, squares = 0;
        smoothed_->loss().evaluate(inputs, &unused, scratch.derivatives.data());
        for (Index i = 0; i < rows.count; ++i) {
          const double derivative = multipliers_[first + i] =
              inputs.weight[i] > 0 ? scratch.derivatives[i] / inputs.weight[i] : 0.0;
          offsets_[first + i] = smoothing_parameter * derivative +
                                (observations.offset ? observations.offset_at(first + i, 0) : 0.0);
          squares += derivative * scratch.derivatives[i];
        }
        *sums.get_task_sums(task_index) += squares;
      });
  smoothing_.smoothing_parameter = smoothing_parameter;
  constant_ = 0.5 * smoothing_.smoothing_parameter * sums.compute_total()[0];
  ++round_count_;
  steps_in_round_ = 0;
  newton_->restart();
}

// The tolerance under which the smooth problem's gap is at most `gap`, by either clause of the convergence
// guarantee.
double AugmentedLagrangian::compute_smooth_tol(double gap) {
  const double value = newton_->state().current.value,
               null_value = criterion_.estimate_scale(Array::Constant(1, value), 1) + constant_;
  return gap > 0 ? std::min({0.1, gap / value, 0.5 * std::sqrt(gap / null_value)}) : 1e-9;
}

IterationSummary AugmentedLagrangian::run_iteration(const IterationRequest& request) {
  const double previous_row_count = smoothed_->work_counter().get_row_count();
  if (is_round_finished_) start_round(choose_smoothing_parameter());
  const double tol = std::isnan(value_) || request.tol == 0
                         ? request.tol
                         : compute_smooth_tol(0.5 * estimate_allowed_gap(request.tol));
  IterationSummary summary = newton_->run_iteration({tol, request.rows_left});
  model_.work_counter().add_rows(smoothed_->work_counter().get_row_count() - previous_row_count);
  summary.objective = value_ = compute_true_value();
  if (!newton_->is_solving_full_problem()) return summary;
  ++steps_in_round_;

  // The gap has two parts: the smoothing gap, and the suboptimality on the smooth problem.
  const double smoothing_gap = smoothing_gap_ = value_ - (newton_->state().current.value - constant_);
  round_off_ = 1e-13 * value_ + 1e-15 * compute_predictor_scale(*smoothed_, point());
  const bool solves_to_round_off = request.tol == 0 || (newton_->state().is_small_problem &&
                                                        round_count_ < 30 && failed_round_count_ == 0);
  const bool is_gap_small =
      smoothing_gap <=
      (solves_to_round_off
           ? std::min(round_off_, request.tol > 0 ? 0.6 * estimate_allowed_gap(request.tol) : kInfinity)
           : 0.6 * estimate_allowed_gap(request.tol));
  has_failed_ = !summary.failure.empty();
  failed_round_count_ += has_failed_;
  is_round_finished_ =
      has_failed_ ||
      (!is_gap_small && (summary.at_round_off || newton_->state().decrement <= 0.3 * smoothing_gap));
  if (failed_round_count_ < kMaxFailedMultiplierRounds) summary.failure.clear();
  round_off_round_count_ += is_round_finished_ && smoothing_gap <= round_off_;
  if (round_off_round_count_ > kMaxRoundOffMultiplierRounds)
    summary.failure = "Round-off in the objective keeps the gap above tol. Increase tol.";
  summary.requests_certificate &= is_gap_small;
  summary.at_round_off &= is_gap_small || round_off_round_count_ > 0;
  summary.requests_fallback = false;
  barrier_factor_ = summary.step_size < 0.5   ? std::clamp(10 * barrier_factor_, 0.003, 0.3)
                    : barrier_factor_ > 0.003 ? barrier_factor_ * 0.3
                                              : 0;
  smoothing_.barrier =
      summary.requests_certificate ? 0 : barrier_factor_ * std::clamp(smoothing_gap, 0.0, value_);
  return summary;
}

// The multipliers are a good warm start, but rows must be able to reach and leave their breakpoints again.
bool AugmentedLagrangian::rescale_penalty_state(double ratio) {
  smoothed_->problem().rescale_penalty(ratio);
  if (!newton_->rescale_penalty_state(ratio)) return false;
  start_round(std::max(smoothing_.smoothing_parameter, 0.03 * initial_parameter_));
  is_round_finished_ = has_failed_ = false;
  round_count_ = failed_round_count_ = round_off_round_count_ = 0;
  return true;
}

Certificate AugmentedLagrangian::certify(double tol, bool is_final_iteration) {
  const Evaluation& evaluation = newton_->state().current;
  if (!evaluation.batch.is_full()) return {};
  const double smoothing_gap = std::max(0.0, value_ - (evaluation.value - constant_));
  const double remaining_gap =
      std::max(estimate_allowed_gap(tol) * (1 - tol) - smoothing_gap, 0.1 * estimate_allowed_gap(tol));
  smoothing_.barrier = 0;
  const Certificate smooth = newton_->certify(compute_smooth_tol(remaining_gap), is_final_iteration);
  return criterion_.make_certificate(Array::Constant(1, value_),
                                     Array::Constant(1, std::min(value_, smoothing_gap + smooth.gap)), tol);
}

}  // namespace fastsgd
