#include "model/intercept.hpp"

#include "linalg/cholesky.hpp"
#include "linalg/lbfgs_memory.hpp"
#include "model/predictor_line.hpp"

namespace fastsgd {
namespace {

// Up to this count, the Hessian of softmax's intercepts costs about as much as one evaluation.
constexpr Index kMaxDenseClasses = 128;

// Calls visit(rows with `change` added to their predictors, scratch, sums). Returns the total of `size` sums.
template <class Visit>
Array sum_shifted(GlmEvaluator& model, const Batch& batch, const LinearPredictors& predictors,
                  const Vector& change, Index size, Visit&& visit) {
  PartialSums sums(size, model.choose_loss_task_count(batch));
  model.for_each_loss_block(
      batch, predictors, [&](int task_index, LossBlock& scratch, Index, const RowIndices&, LossRows rows) {
        for (Index k = 0; k < model.layout().output_count; ++k) {
          scratch.predictors.array().segment(k * kBlockRows, rows.count) =
              Eigen::Map<const Array>(rows.predictor + k * rows.stride, rows.count) + change[k];
        }
        rows.predictor = scratch.predictors.data();
        rows.stride = kBlockRows;
        Eigen::Map<Eigen::ArrayXXd> per_row(scratch.derivatives.data(), kBlockRows,
                                            model.layout().output_count);
        visit(rows, per_row, Eigen::Map<Array>(sums.get_task_sums(task_index), size));
      });
  return sums.compute_total();
}

}  // namespace

InterceptFit fit_intercept_only(GlmEvaluator& model, const Batch& batch, const LinearPredictors& predictors,
                                int max_steps) {
  const Index outputs = model.layout().output_count, problems = model.layout().problem_count;
  const bool is_multinomial = model.layout().is_multinomial();
  InterceptFit fit{Vector::Zero(outputs), {}};
  Vector gradient;
  const auto evaluate = [&](const Vector& change) {
    const Array sums = sum_shifted(model, batch, predictors, change, problems + outputs,
                                   [&](const LossRows& rows, auto& derivatives, auto total) {
                                     model.loss().evaluate(rows, total.data(), derivatives.data());
                                     total.tail(outputs) +=
                                         derivatives.topRows(rows.count).colwise().sum().transpose();
                                   });
    fit.losses = sums.head(problems);
    gradient = sums.tail(outputs);
  };
  // The whole matrix, or its diagonal as one column.
  const bool is_dense = is_multinomial && outputs <= kMaxDenseClasses;
  const auto compute_hessian = [&](double curvature_floor) -> ColMajorMatrix {
    const Index width = is_dense ? outputs : 1;
    const Array sums =
        sum_shifted(model, batch, predictors, fit.change, width * outputs,
                    [&](const LossRows& rows, auto& row_diagonal, auto total) {
                      ColMajorMatrix buffer(kBlockRows, is_multinomial ? outputs : 0);
                      model.loss().split_hessian(rows, curvature_floor, row_diagonal.data(), buffer.data());
                      const auto rank_one = buffer.topRows(rows.count);
                      Vector diagonal = row_diagonal.topRows(rows.count).colwise().sum().transpose();
                      Eigen::Map<ColMajorMatrix> matrix(total.data(), outputs, width);
                      if (is_dense) {
                        matrix.diagonal() += diagonal;
                        matrix.selfadjointView<Eigen::Lower>().rankUpdate(rank_one.transpose(), -1);
                        return;
                      }
                      if (is_multinomial) diagonal -= rank_one.colwise().squaredNorm().transpose();
                      matrix += diagonal;
                    });
    ColMajorMatrix matrix = sums.matrix().reshaped(outputs, width);
    if (is_dense) matrix.array() += matrix.diagonal().mean() / outputs;  // see SampledHessian::add_ridge
    return matrix;
  };

  evaluate(fit.change);
  ColMajorMatrix curvature;
  LbfgsMemory memory(20);  // approximates the off-diagonal curvature
  const auto precondition = [&](const Vector& v) {
    return is_dense ? solve_symmetric(curvature, v)
                    : Vector(v.array() / curvature.array().col(0).max(1e-300));
  };
  double decrement = model.layout().fits_intercept ? kInfinity : 0, last_decrement = kInfinity;
  for (int iteration = 0; iteration < max_steps && model.layout().fits_intercept; ++iteration) {
    const double value = fit.losses.sum();
    if (last_decrement > 1e-6 * value)
      curvature = compute_hessian(model.loss().traits().is_nonsmooth ? 1 : 1e-6);
    const Vector direction = -memory.apply(gradient, precondition), last_gradient = gradient;
    decrement = -gradient.dot(direction);
    if (!(decrement > 1e-22 * value) ||
        (memory.empty() && decrement < 1e-14 * value && decrement > 0.5 * last_decrement))
      break;
    last_decrement = decrement;
    double evaluated_at = 0;
    const auto evaluate_step = [&](double t) {
      evaluate(fit.change + (evaluated_at = t) * direction);
      return LinePoint{t, fit.losses.sum(), gradient.dot(direction)};
    };
    const double step = search_wolfe(evaluate_step, {0, value, -decrement}, evaluate_step(1),
                                     is_multinomial && !is_dense ? 0.7 : 0.1)
                            .step;
    if (step != evaluated_at) evaluate_step(step);
    fit.change += step * direction;
    if (step == 0 || (model.loss().traits().is_nonsmooth && !(fit.losses.sum() < value * (1 - 1e-9)))) break;
    if (is_multinomial && !is_dense && direction.dot(gradient - last_gradient) > 0)
      memory.add(step * direction, gradient - last_gradient);
  }
  fit.is_stationary = decrement <= 1e-14 * fit.losses.sum();
  return fit;
}

namespace {

InterceptFit fit_without_features(GlmEvaluator& model, const Batch& batch) {
  const Vector intercept = compute_null_intercept(model);
  const Observations& observations = model.observations();
  LinearPredictors predictors;
  predictors.resize(batch.size(), model.layout().output_count);
  predictors.values.array().setZero();
  for_each_row_block(
      batch, 0, 1, kBlockRows, model.data().executor(), [&](Index position, const RowIndices& rows) {
        for (Index k = 0; k < model.layout().output_count; ++k) {
          double* z = predictors.at(position) + k * predictors.stride;
          for (Index i = 0; i < rows.count; ++i)
            z[i] = intercept[k] + (observations.offset ? observations.offset_at(rows.index[i], k) : 0.0);
        }
      });
  // Without an offset, softmax's null intercept is exact, and a sample that lacks a class would have no
  // optimal one.
  InterceptFit fit =
      fit_intercept_only(model, batch, predictors,
                         model.layout().is_multinomial() && !observations.offset ? 0 : kMaxInterceptSteps);
  fit.change += intercept;
  return fit;
}

}  // namespace

Vector fit_null_model(GlmEvaluator& model) {
  Vector x = make_null_point(model);
  if (!model.loss().traits().is_nonsmooth)
    x.tail(model.layout().output_count) = fit_without_features(model, Batch::all(model.rows())).change;
  return x;
}

Vector shrink_toward_null(GlmEvaluator& model, const Vector& x) {
  const Vector null_point = make_null_point(model), direction = x - null_point;
  if (!direction.allFinite()) return null_point;
  Evaluation evaluation;
  model.evaluate(null_point, Batch::all(model.rows()), evaluation);
  const LinePoint start{0, evaluation.value, evaluation.gradient.dot(direction)};
  if (!(start.derivative < 0)) return null_point;
  const std::unique_ptr<Line> line = make_predictor_line(model, null_point, evaluation, direction);
  return null_point + search_wolfe(*line, start, (*line)(1), 0.02).step * direction;
}

Array compute_null_objective(GlmEvaluator& model, const Batch& batch) {
  if (model.loss().traits().is_nonsmooth &&
      model.layout().output_count > 1) {  // a joint step would stall at one class's breakpoint
    return Array::NullaryExpr(model.layout().output_count, [&](Index k) {
      return compute_null_objective(*select_outputs(model, k, 1, model.data()), batch)[0];
    });
  }
  return fit_without_features(model, batch).losses;
}

}  // namespace fastsgd
