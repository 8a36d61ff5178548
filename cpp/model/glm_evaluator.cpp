#include "model/glm_evaluator.hpp"

namespace fastsgd {
namespace {

using simd::kLanes;
using simd::Pack;

// Completes the linear predictors, and zeroes their padding.
void add_intercepts(const Observations& observations, Index outputs, const RowIndices& rows,
                    const double* intercepts, bool with_offset, double* z, Index stride) {
  for (Index k = 0; k < outputs; ++k, z += stride) {
    const double intercept = intercepts[k];
    for (Index i = 0; i < rows.count; i += kLanes) simd::store(z + i, simd::load(z + i) + intercept);
    if (rows.count % 8 != 0) std::fill(z + rows.count, z + round_up(rows.count, 8), 0.0);
    if (!with_offset || !observations.offset) continue;
    for (Index i = 0; i < rows.count; ++i) z[i] += observations.offset_at(rows.index[i], k);
  }
}

}  // namespace

GlmEvaluator::GlmEvaluator(Dataset& data, Observations observations, GlmProblem problem,
                           std::optional<double> mean_weight)
    : data_(data), observations_(observations), problem_(std::move(problem)), weights_{1, 1.0 * rows()} {
  for (int task_index = 0; task_index < data.executor().threads(); ++task_index)
    scratch_.emplace_back(layout().output_count);
  if (observations.weight) {
    weights_.mean = simd::sum(observations.weight, rows()) / rows();
    weights_.effective_count =
        rows() / (Array::Map(observations.weight, rows()) / weights_.mean).square().mean();
  }
  weights_.mean = mean_weight.value_or(weights_.mean);
}

void GlmEvaluator::standardize_metric() {
  const auto mean_square = data_.mean_square();
  metric_.resize(layout().feature_count + 1);
  metric_ << (mean_square > 1e-290).select(mean_square.inverse(), 1.0), 1;
  data_.pack_coefficients(metric_.data(), 1, packed_metric_);
  norms_batch_ = {};
}

void GlmEvaluator::pack_point(const Vector& x) {
  const Index outputs = layout().output_count;
  is_point_zero_ = std::all_of(x.begin(), x.end() - outputs, [](double w) { return w == 0; });
  if (!is_point_zero_) data_.pack_coefficients(x.data(), outputs, packed_point_);
}

void GlmEvaluator::compute_block_predictors(Block& block, const RowIndices& rows, const Vector& x,
                                            bool with_offset, double* z, Index stride) const {
  const Index outputs = layout().output_count;
  for (Index k = 0; k < outputs && is_point_zero_; ++k)
    std::fill_n(z + k * stride, round_up(rows.count, 8), 0.0);
  if (!is_point_zero_) block.multiply(packed_point_.data(), outputs, z, stride);
  add_intercepts(observations_, outputs, rows, &x[layout().feature_count * outputs], with_offset, z, stride);
}

void GlmEvaluator::evaluate(const Vector& x, const Batch& batch, Evaluation& out) {
  const Index outputs = layout().output_count;
  const Index m = batch.size();
  const bool has_norms = batch.is_same_as(norms_batch_);
  if (!has_norms) {
    norms_batch_ = {};
    norms_.resize(round_up(m, 8));
  }
  out.batch = batch;
  out.predictors.resize(m, outputs);
  out.gradient.resize(layout().dimension());
  pack_point(x);

  PartialSums sums(outputs + layout().problem_count + 1, data_.choose_task_count(batch, outputs));
  data_.accumulate(
      batch, outputs, out.gradient.data(),
      [&](int task_index, Block& block, Index position, const RowIndices& rows, double* g) {
        double* const derivatives = scratch_[task_index].derivatives.data();
        double* const norms = norms_.data() + position;
        double* const total = sums.get_task_sums(task_index);
        compute_block_predictors(block, rows, x, true, out.predictors.at(position), out.predictors.stride);
        const LossRows inputs =
            gather_loss_rows(task_index, batch, rows, out.predictors.at(position), out.predictors.stride);
        loss().evaluate(inputs, total + outputs, derivatives);
        if (!has_norms) {
          block.compute_squared_norms(packed_metric_.data(), norms);
          for (Index i = 0; i < inputs.count; ++i)
            norms[i] = i < rows.count ? norms[i] + layout().fits_intercept : 0.0;
        }
        // Blocks of short rows are too small for the hardware prefetcher to detect these streams.
        simd::prefetch(out.predictors.at(position + rows.count), rows.lookahead_count);
        simd::prefetch(norms + rows.count, rows.lookahead_count);
        block.add_rows(derivatives, outputs, g);
        Pack squares{};  // |gradient of row i|^2 = |derivatives_i|^2 |x_i|^2
        for (Index k = 0; k < outputs; ++k) {
          Pack intercept{};
          for (Index i = 0; i < inputs.count; i += kLanes) {
            const Pack derivative = simd::load(derivatives + k * kBlockRows + i);
            intercept += derivative;
            squares += derivative * derivative * simd::load(norms + i);
          }
          total[k] += simd::sum(intercept);
        }
        total[outputs + layout().problem_count] += simd::sum(squares);
      });
  norms_batch_ = batch;

  const Array total = sums.compute_total();
  out.gradient.tail(outputs) = total.head(outputs) * layout().fits_intercept;
  const double squared_deviation = m * total[outputs + layout().problem_count] -
                                   layout().compute_dots(metric(), out.gradient, out.gradient).sum();
  out.variance = m > 1 ? std::max(0.0, squared_deviation) * m / (m - 1) : 0.0;
  penalty().quadratic().add_product(x, out.gradient);
  out.values = total.segment(outputs, layout().problem_count) + penalty().evaluate(x);
  out.value = out.values.sum();
  work_.add_rows(m);
}

void GlmEvaluator::compute_predictors(const Vector& x, const Batch& batch, bool with_offset,
                                      LinearPredictors& out) {
  const Index outputs = layout().output_count;
  out.resize(batch.size(), outputs);
  pack_point(x);
  const int task_count = data_.choose_task_count(batch, outputs);
  data_.executor().run(task_count, [&](int task_index) {
    data_.for_each_block(
        batch, task_index, task_count, outputs, [&](Block& block, Index position, const RowIndices& rows) {
          compute_block_predictors(block, rows, x, with_offset, out.at(position), out.stride);
        });
  });
}

Vector GlmEvaluator::multiply_loss_hessian(const Evaluation& evaluation, double curvature_floor,
                                           const Vector& v, const ProductObserver& observe) {
  const Index outputs = layout().output_count;
  Vector product(layout().dimension());
  pack_point(v);
  PartialSums intercept(outputs, data_.choose_task_count(evaluation.batch, outputs));
  data_.accumulate(evaluation.batch, outputs, product.data(),
                   [&](int task_index, Block& block, Index position, const RowIndices& rows, double* g) {
                     double* const u = scratch_[task_index].derivatives.data();
                     compute_block_predictors(block, rows, v, false, u, kBlockRows);
                     const LossRows inputs =
                         gather_loss_rows(task_index, evaluation.batch, rows,
                                          evaluation.predictors.at(position), evaluation.predictors.stride);
                     loss().apply_hessian(inputs, curvature_floor, u);
                     if (observe) observe(task_index, inputs, u);
                     block.add_rows(u, outputs, g);
                     for (Index k = 0; k < outputs; ++k)
                       intercept.get_task_sums(task_index)[k] += simd::sum(u + k * kBlockRows, inputs.count);
                   });
  product.tail(outputs) = intercept.compute_total() * layout().fits_intercept;
  work_.add_rows(evaluation.batch.size());
  return product;
}

Array GlmEvaluator::compute_values(const Vector& x) {
  const Batch all = Batch::all(rows());
  LinearPredictors predictors;
  compute_predictors(x, all, true, predictors);
  PartialSums sums(layout().problem_count, choose_loss_task_count(all));
  for_each_loss_block(
      all, predictors,
      [&](int task_index, LossBlock& scratch, Index, const RowIndices&, const LossRows& rows) {
        loss().evaluate(rows, sums.get_task_sums(task_index), scratch.derivatives.data());
      });
  return sums.compute_total() + penalty().evaluate(x);
}

std::unique_ptr<GlmEvaluator> select_outputs(GlmEvaluator& model, Index first, Index count, Dataset& data) {
  Observations observations = model.observations();
  if (observations.offset) observations.offset += first;
  return std::make_unique<GlmEvaluator>(data, observations, model.problem().select_outputs(first, count),
                                        model.weights().mean);
}

Vector compute_losses(GlmEvaluator& model, const ColMajorMatrix& points, const Batch& batch) {
  Dataset& data = model.data();
  const auto [feature_count, outputs, problem_count, fits_intercept] = model.layout();
  const Index count = points.cols(), width = count * outputs;
  RowMajorMatrix joined(feature_count + 1, width);
  for (Index p = 0; p < count; ++p)
    joined.middleCols(p * outputs, outputs) =
        Eigen::Map<const RowMajorMatrix>(&points(0, p), feature_count + 1, outputs);
  Buffer<double> packed;
  data.pack_coefficients(joined.data(), width, packed);
  const int task_count = data.choose_task_count(batch, width);
  PartialSums sums(count * problem_count, task_count);
  data.executor().run(task_count, [&](int task_index) {
    Buffer<double> z(width * kBlockRows), derivatives(outputs * kBlockRows);
    data.for_each_block(
        batch, task_index, task_count, width, [&](Block& block, Index, const RowIndices& rows) {
          block.multiply(packed.data(), width, z.data(), kBlockRows);
          LossRows inputs = model.gather_loss_rows(task_index, batch, rows, nullptr, kBlockRows);
          for (Index p = 0; p < count; ++p) {
            double* const point_predictors = &z[p * outputs * kBlockRows];
            add_intercepts(model.observations(), outputs, rows, &joined(feature_count, p * outputs), true,
                           point_predictors, kBlockRows);
            inputs.predictor = point_predictors;
            model.loss().evaluate(inputs, sums.get_task_sums(task_index) + p * problem_count,
                                  derivatives.data());
          }
        });
  });
  return sums.compute_total().reshaped(problem_count, count).colwise().sum().transpose();
}

}  // namespace fastsgd
