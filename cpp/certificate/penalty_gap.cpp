#include "certificate/penalty_gap.hpp"
#include "data/outliers.hpp"
#include "model/intercept.hpp"

namespace fastsgd {
namespace {

Array make_infinite_gaps(const GlmEvaluator& model) {
  return Array::Constant(model.layout().problem_count, kInfinity);
}

bool has_zero_unpenalized_gradient(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation) {
  const Array metric = model.penalty().is_unpenalized().select(model.metric(), 0.0);
  // The variance is summed over independent problems, so each is allowed its fraction of F. Under a proximal
  // penalty, no other bound applies to a perfect fit, whose derivatives are the round-off of the linear
  // predictors.
  const Array round_off =
      1e-22 * evaluation.variance / model.layout().feature_count *
          (evaluation.values / std::max(evaluation.value, 1e-300)) +
      (model.penalty().has_proximal_term() ? std::pow(1e-15 * compute_predictor_scale(model, x), 2) : 0);
  return (model.layout().compute_dots(metric, evaluation.gradient, evaluation.gradient) <= round_off).all() &&
         !has_dominant_rows(model.data(), model.observations().weight);
}

// Optimizing the intercept changes the first derivatives by some u, and so feature j's gradient by at most
// |u| |x_j|. If the intercept was near its optimum, this worst-case bound saves a pass.
Array bound_gap_without_pass(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                             const InterceptFit& fit, double allowed_gap) {
  const Index outputs = model.layout().output_count, d = model.layout().feature_count;
  Evaluation refitted;
  refitted.batch = evaluation.batch;
  refitted.gradient = evaluation.gradient;
  refitted.values = fit.losses + model.penalty().evaluate(x);
  refitted.value = refitted.values.sum();
  refitted.predictors.resize(evaluation.batch.size(), outputs);
  PartialSums squares(outputs, model.choose_loss_task_count(evaluation.batch));
  model.for_each_loss_block(
      evaluation.batch, evaluation.predictors,
      [&](int task_index, LossBlock& scratch, Index first, const RowIndices&, LossRows rows) {
        Array unused(outputs);
        const auto map_output = [&](auto* values, Index stride, Index k) {
          return Array::Map(values + k * stride, rows.count);
        };
        double* const old_derivatives = scratch.predictors.data();
        model.loss().evaluate(rows, unused.setZero().data(), old_derivatives);
        for (Index k = 0; k < outputs; ++k)
          map_output(refitted.predictors.at(first), rows.stride, k) =
              map_output(rows.predictor, rows.stride, k) + fit.change[k];
        rows.predictor = refitted.predictors.at(first);
        model.loss().evaluate(rows, unused.data(), scratch.derivatives.data());
        for (Index k = 0; k < outputs; ++k)
          squares.get_task_sums(task_index)[k] += (map_output(scratch.derivatives.data(), kBlockRows, k) -
                                                   map_output(old_derivatives, kBlockRows, k))
                                                      .square()
                                                      .sum();
      });
  const Array change = (squares.compute_total() * model.rows()).sqrt();
  const auto mean_square = model.data().mean_square();
  double product_correction =
      0;  // bounds the spurious improvement of gradient . w from the worst-case gradient
  for (Index j = 0; j < d; ++j) {
    for (Index k = 0, index = j * outputs; k < outputs; ++k, ++index) {
      const double drift = change[k] * std::sqrt(mean_square[j]);
      const double loss_gradient =
          evaluation.gradient[index] -
          (model.penalty().has_proximal_term() ? model.penalty().quadratic().strengths()[j] * x[index] : 0.0);
      refitted.gradient[index] += std::copysign(drift, loss_gradient);
      product_correction += 2 * drift * std::abs(x[index]);
    }
  }
  return (evaluation.values - refitted.values).max(0.0) +
         compute_penalty_gap(model, x, refitted, allowed_gap) +
         (model.penalty().has_proximal_term() ? product_correction : 0.0);
}

}  // namespace

// Under L2 alone it is |gradient|^2 / (2 l2). Under a proximal penalty, the derivatives may be scaled down
// until no feature's gradient exceeds its strength.
Array compute_penalty_gap(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                          double allowed_gap) {
  const Penalty& penalty = model.penalty();
  if (penalty.has_unpenalized_features() && !has_zero_unpenalized_gradient(model, x, evaluation))
    return make_infinite_gaps(model);
  if (!penalty.has_proximal_term()) return penalty.quadratic().evaluate_conjugate(evaluation.gradient);

  const DualScaling scaling =
      penalty.proximal().compute_dual_scaling(x, evaluation.gradient, penalty.quadratic().strengths());
  const double penalty_value = penalty.evaluate(x).sum();
  double scaling_gap = (1 - scaling.factor) * (evaluation.value - penalty_value);
  if (const double penalty_gap = penalty_value + scaling.factor * scaling.product;
      penalty_gap < allowed_gap && penalty_gap + scaling_gap > allowed_gap / 2) {
    PartialSums sums(1, model.choose_loss_task_count(evaluation.batch));
    model.for_each_loss_block(
        evaluation.batch, evaluation.predictors,
        [&](int task_index, LossBlock&, Index, const RowIndices&, const LossRows& rows) {
          *sums.get_task_sums(task_index) += model.loss().bound_scaling_gap(rows, 1 - scaling.factor);
        });
    scaling_gap = std::min(scaling_gap, sums.compute_total()[0]);
  }
  const double gap = penalty_value + std::min(scaling.product + scaling.conjugate,
                                              scaling.factor * scaling.product + scaling_gap);
  return Array::Constant(model.layout().problem_count, std::max(gap, 0.0));
}

Array compute_penalty_gap_with_intercept(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                                         double allowed_gap,
                                         const std::function<bool(const Array& gaps)>& is_sufficient) {
  const InterceptFit fit = fit_intercept_only(model, evaluation.batch, evaluation.predictors);
  if (!fit.is_stationary) return make_infinite_gaps(model);
  if (!model.penalty().has_unpenalized_features()) {
    if (Array gaps = bound_gap_without_pass(model, x, evaluation, fit, allowed_gap); is_sufficient(gaps))
      return gaps;
  }
  Vector refitted_x = x;
  refitted_x.tail(model.layout().output_count) += fit.change;
  Evaluation refitted;
  model.evaluate(refitted_x, evaluation.batch, refitted);
  return (evaluation.values - refitted.values).max(0.0) +
         compute_penalty_gap(model, refitted_x, refitted, allowed_gap);
}

}  // namespace fastsgd
