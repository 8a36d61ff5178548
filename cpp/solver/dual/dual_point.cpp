#include "solver/dual/dual_point.hpp"

#include "model/null_model.hpp"
#include "model/smoothness.hpp"

namespace fastsgd {
namespace {

constexpr double kRoundOff = 1e-12;  // accumulated over millions of additions, relative to the largest

// A thread's work must exceed the cost of merging its copy.
int choose_thread_count(GlmEvaluator& model) {
  const double entries = model.rows() * model.data().matrix().entries_per_row();
  return std::clamp(
      static_cast<int>(entries / (2.0 * model.layout().feature_count)), 1,
      model.data().executor().choose_task_count(estimate_pass_cycles(model, Batch::all(model.rows())) / 8));
}

}  // namespace

void DualPoint::RoundStatistics::operator+=(const RoundStatistics& other) {
  gap += other.gap;
  improvement += other.improvement;
  squared_violations += other.squared_violations;
  updated_row_count += other.updated_row_count;
}

DualPoint::DualPoint(GlmEvaluator& model) : DualPoint(model, model.penalty().get_dual_metric()) {}

DualPoint::DualPoint(GlmEvaluator& model, const Array& metric)
    : model_(model),
      alpha_(model.penalty().quadratic().strengths()[0]),
      typical_squared_norm_(model.data().estimate_mean_squared_norm(metric)),
      intercept_step_size_(compute_intercept_step_size()),
      dual_variables_(model),
      violations_(model.rows()),
      coefficients_(model.data(), model.layout().output_count, metric, choose_thread_count(model)),
      prox_center_(compute_null_intercept(model)),
      derivative_sum_(Array::Zero(model.layout().output_count)) {
  if (get_thread_count() > 1) subproblem_scaling_ = 0.65 * get_thread_count();
}

// The intercept's column is small relative to a row, but lets the intercept converge within a round.
double DualPoint::compute_intercept_step_size() const {
  const double row_step_size = std::max(typical_squared_norm_ / alpha_,
                                        model_.weights().effective_count / compute_loss_smoothness(model_));
  return model_.layout().fits_intercept ? 0.03 * row_step_size : 0;
}

// With `Outputs` fixed at 1, short rows avoid the overhead of the loops over outputs.
template <int Outputs>
DualPoint::TaskResult DualPoint::step_rows(const Batch& batch, int task_index, int task_count) {
  using PerOutput = Eigen::Array<double, Outputs, 1>;
  const Index outputs = Outputs == 1 ? 1 : model_.layout().output_count,
              problems = model_.layout().problem_count;
  const Observations& observations = model_.observations();
  const Loss& loss = model_.loss();
  const double subproblem_scaling = task_count > 1 ? subproblem_scaling_ : 1, inverse_alpha = 1 / alpha_,
               batch_fraction = static_cast<double>(batch.size()) / model_.rows();
  LossBlock scratch(outputs);
  PerOutput intercept = prox_center_ - intercept_step_size_ * derivative_sum_,
            offset = PerOutput::Zero(outputs), z = offset, products = offset, change = offset,
            derivative_change = offset;
  Array losses = Array::Zero(problems), scratch_values(Loss::get_dual_scratch_size(outputs));
  RoundStatistics statistics;
  double constant_change = 0, max_step = 0, squared_norm_change = 0;
  model_.data().for_each_block(
      batch, task_index, task_count, 1, [&](Block& block, Index, const RowIndices& rows) {
        const LossRows inputs =
            model_.gather_loss_rows(task_index, batch, rows, scratch.predictors.data(), kBlockRows);
        for (Index i = 0; i < rows.lookahead_count; ++i)
          simd::prefetch(dual_variables_.get_row(rows.index[rows.count + i]).derivatives);
        for (Index k = 0; k < outputs; ++k)
          std::fill_n(&scratch.predictors[k * kBlockRows], inputs.count, 0.0);
        for (Index i = 0; i < rows.count; ++i) {
          const Index row = rows.index[i];
          const double weight = batch_fraction * inputs.weight[i];
          if (!(weight > 0)) continue;
          const DualVariables::Row variables = dual_variables_.get_row(row);
          Eigen::Map<PerOutput> derivatives(variables.derivatives, outputs),
              last_changes(variables.last_changes, outputs);
          const Eigen::Map<PerOutput> constants(variables.constants, problems);
          coefficients_.multiply_row(task_index, block, i, products.data(), *variables.squared_norm);
          for (Index k = 0; k < outputs; ++k) {
            if (observations.offset) offset[k] = observations.offset_at(row, k);
            scratch.predictors[k * kBlockRows + i] = z[k] = products[k] + intercept[k] + offset[k];
          }
          const double old_constant = constants.sum();
          statistics.gap -= weight * (old_constant + (derivatives * z).sum());

          const double prox_step_size =
              subproblem_scaling * weight * (*variables.squared_norm * inverse_alpha + intercept_step_size_);
          z += momentum_ * prox_step_size * last_changes;  // adds that fraction of the last change
          change = derivatives;
          const double violation =
              loss.dual_step(inputs.target[i], z.data(), std::max(prox_step_size, 1e-200),
                             variables.derivatives, variables.constants, scratch_values.data());
          violations_[row] = violation;
          last_changes = derivatives - change;
          if (violation <= 0) continue;
          statistics.squared_violations += violation * violation;
          ++statistics.updated_row_count;
          change = weight * last_changes;
          derivative_change += change;
          constant_change += weight * (constants.sum() - old_constant) + (change * offset).sum();
          intercept -= subproblem_scaling * intercept_step_size_ * change;
          change *= -subproblem_scaling * inverse_alpha;
          const double squared_step = change.square().sum() * *variables.squared_norm;
          max_step = std::max(max_step, squared_step);
          squared_norm_change += 2 * (change * products).sum() + squared_step;
          coefficients_.add_row(task_index, block, i, change.data());
        }
        loss.evaluate(inputs, losses.data(), scratch.derivatives.data());
      });
  statistics.gap += batch_fraction * losses.sum();
  return {statistics, constant_change, derivative_change, std::sqrt(max_step), squared_norm_change};
}

double DualPoint::compute_lower_bound() const {
  return constant_sum_ - 0.5 * alpha_ * squared_norm_ + (derivative_sum_ * prox_center_).sum();
}

DualPoint::RoundStatistics DualPoint::run_round(std::span<const Index> rows, int task_count) {
  const auto compute_dual = [&] {
    return compute_lower_bound() - 0.5 * intercept_step_size_ * derivative_sum_.square().sum();
  };
  const double before = compute_dual();
  std::vector<TaskResult> results(task_count);
  x_is_current_ = false;
  model_.data().executor().run(task_count, [&](int task_index) {
    results[task_index] = model_.layout().output_count == 1
                              ? step_rows<1>(Batch::from_indices(rows), task_index, task_count)
                              : step_rows<Eigen::Dynamic>(Batch::from_indices(rows), task_index, task_count);
  });
  squared_norm_ = get_thread_count() > 1
                      ? coefficients_.merge(task_count, task_count > 1 ? 1 / subproblem_scaling_ : 1)
                      : squared_norm_ + results[0].squared_norm_change;
  RoundStatistics total;
  for (const TaskResult& result : results) {
    total += result.statistics;
    constant_sum_ += result.constant_change;
    derivative_sum_ += result.derivative_change;
    round_off_bound_ = std::max(round_off_bound_, kRoundOff * result.max_step);
  }
  total.improvement = compute_dual() - before;
  if (total.improvement < -1e-13 * std::abs(before)) {
    if (momentum_ < 0.1 && task_count > 1)
      subproblem_scaling_ = get_thread_count();  // which is provably safe
    if (momentum_ > 0) max_momentum_ = momentum_ *= 0.7;
  }
  prox_center_ -= 0.3 * intercept_step_size_ *
                  derivative_sum_;  // a full step would oscillate with the threads' overshoot
  return total;
}

// Scales the dual variables by the factor that maximizes the new dual: 1 preserves them, and `ratio`
// preserves w.
void DualPoint::rescale(double ratio) {
  const double optimal_growth = constant_sum_ / (alpha_ * squared_norm_);
  const double dual_scale = ratio < 1 ? std::min(1.0, ratio * (optimal_growth > 1 ? optimal_growth : 1)) : 1,
               growth = dual_scale / ratio;
  alpha_ *= ratio;
  dual_variables_.scale(dual_scale);
  coefficients_.scale(growth);
  squared_norm_ *= growth * growth;
  round_off_bound_ *= growth;
  constant_sum_ *= dual_scale;
  prox_center_ -= intercept_step_size_ * derivative_sum_;
  derivative_sum_ *= dual_scale;
  intercept_step_size_ = compute_intercept_step_size();
  prox_center_ += intercept_step_size_ * derivative_sum_;
  x_is_current_ = false;
}

double DualPoint::compute_squared_step(Index row) {
  const DualVariables::Row variables = dual_variables_.get_row(row);
  const double squared_change =
      Eigen::Map<Vector>(variables.last_changes, model_.layout().output_count).squaredNorm();
  return squared_change > 0 ? squared_change * (*variables.squared_norm + alpha_ * intercept_step_size_)
                            : 0.0;
}

const Vector& DualPoint::get_primal_point() const {
  if (!std::exchange(x_is_current_, true)) {
    x_.resize(model_.layout().dimension());
    coefficients_.copy_to(x_.data());
    x_.tail(model_.layout().output_count) = prox_center_ - intercept_step_size_ * derivative_sum_;
  }
  return x_;
}

}  // namespace fastsgd
