#include "certificate/recession.hpp"

#include "model/predictor_line.hpp"

namespace fastsgd {
namespace {

constexpr int kMaxProjectionCount = 12;
constexpr int kMaxUnpenalizedNewtonSteps = 60;

enum class DirectionStatus { recession, increases_saturated_rows, increases_fixed_rows, no_decrease };

// Where the direction increases a row's loss, resets that row's predictors in `evaluation` to unsaturated
// values, so that the next direction does not change them.
DirectionStatus classify_direction(GlmEvaluator& model, const Vector& direction, Evaluation& evaluation) {
  const double size = compute_predictor_scale(model, direction);
  if (!(size > 0)) return DirectionStatus::no_decrease;
  LinearPredictors change;
  model.compute_predictors(direction / size, evaluation.batch, false, change);
  std::atomic<bool> has_decrease = false, has_increase = false, has_reset_row = false;
  model.for_each_loss_block(
      evaluation.batch, change,
      [&](int, LossBlock& scratch, Index position, const RowIndices&, const LossRows& rows) {
        model.loss().evaluate_recession_function(rows, scratch.derivatives.data());
        for (Index i = 0; i < rows.count; ++i) {
          Eigen::Map<Array, 0, Eigen::InnerStride<>> z(evaluation.predictors.at(position + i),
                                                       model.layout().output_count,
                                                       Eigen::InnerStride<>(evaluation.predictors.stride));
          for (Index k = 0; k < model.layout().output_count && rows.weight[i] > 0; ++k) {
            const double increase = scratch.derivatives[k * kBlockRows + i];
            if (increase < -1e-5 && !has_decrease) has_decrease = true;
            if (increase <= 1e-10) continue;
            const double unsaturated = model.layout().is_multinomial() ? z.maxCoeff() : 0.0;
            has_increase = true;
            if (std::abs(std::exchange(z[k], unsaturated) - unsaturated) > 5) has_reset_row = true;
          }
        }
      });
  if (has_reset_row) return DirectionStatus::increases_saturated_rows;
  return !has_decrease  ? DirectionStatus::no_decrease
         : has_increase ? DirectionStatus::increases_fixed_rows
                        : DirectionStatus::recession;
}

class RecessionFinder {
 public:
  RecessionFinder(GlmEvaluator& model, HessianStructure structure, double saturation_threshold)
      : model_(model), filter_{1, saturation_threshold}, hessian_(model, structure) {}

  bool has_saturated_row(const Evaluation& evaluation) const {
    std::atomic<bool> found = false;
    model_.for_each_loss_block(evaluation.batch, evaluation.predictors,
                               [&](int, LossBlock&, Index, const RowIndices& rows, const LossRows& inputs) {
                                 if (found) return;
                                 Eigen::ArrayXXd values(kBlockRows, hessian_.terms().size());
                                 model_.loss().compute_curvatures(inputs, hessian_.terms(),
                                                                  filter_.curvature_floor, values.data());
                                 for (Index i = 0; i < rows.count; ++i) {
                                   if (inputs.weight[i] > 0 && values.row(i).minCoeff() < filter_.threshold)
                                     found = true;
                                 }
                               });
    return found;
  }

  // Projects `candidate_direction` onto the null space of the unsaturated rows, until no row's loss increases
  // along it or it vanishes.
  DirectionStatus project(const Evaluation& evaluation, const Vector& candidate_direction, bool is_gradient) {
    Evaluation trial;
    trial.batch = evaluation.batch;
    trial.value = 0;
    trial.predictors.resize(evaluation.batch.size(), model_.layout().output_count);
    trial.predictors.values.array() = evaluation.predictors.values.array();
    for (int iteration = 0; iteration < kMaxProjectionCount; ++iteration) {
      rebuild_hessian(trial, filter_);
      const Vector direction = mask_penalized(hessian_.project_onto_null_space(
          is_gradient ? hessian_.solve(candidate_direction) : candidate_direction));
      DirectionStatus status = classify_direction(model_, direction, trial);
      if (status == DirectionStatus::recession && !verify_direction(direction))
        status = DirectionStatus::increases_fixed_rows;
      if (status == DirectionStatus::increases_saturated_rows) continue;
      // Nearly collinear columns appear in the null space unless the precision is increased.
      if (status == DirectionStatus::increases_fixed_rows && hessian_.is_singular() &&
          hessian_.increase_precision())
        continue;
      if (status == DirectionStatus::recession || iteration == 0) return status;
      break;
    }
    return DirectionStatus::increases_saturated_rows;
  }

  // Newton's method on the unpenalized features only. `evaluation` is the evaluation at zero on entry, and at
  // the result on return.
  Vector fit_unpenalized_features(Evaluation& evaluation) {
    Vector x = Vector::Zero(model_.layout().dimension());
    for (int steps = 0; steps < kMaxUnpenalizedNewtonSteps; ++steps) {
      rebuild_hessian(evaluation, {1e-3, 0});
      const Vector direction = mask_penalized(-hessian_.solve(mask_penalized(evaluation.gradient)));
      const LinePoint start{0, evaluation.value, evaluation.gradient.dot(direction)};
      if (!(-start.derivative > 1e-6 * filter_.threshold)) break;
      const std::unique_ptr<Line> line = make_predictor_line(model_, x, evaluation, direction);
      x += search_wolfe(*line, start, (*line)(1), 0.3).step * direction;
      model_.evaluate(x, evaluation.batch, evaluation);
    }
    return x;
  }

  // With no row to hold fixed, x needs no projection.
  void test_point(const Vector& x) {
    const Vector direction = mask_penalized(x);
    if (test_recession(model_, direction).passes()) verify_direction(direction);
  }

  Vector recession_direction;  // the last recession direction found

 private:
  bool verify_direction(const Vector& direction) {
    Vector magnitudes = Vector::Zero(direction.size());
    model_.layout().add_scaled(model_.metric().rsqrt(), direction.cwiseAbs(), magnitudes);
    recession_direction = sparsify_recession_direction(
        direction, magnitudes, [&](const Vector& v) { return test_recession(model_, v); });
    return recession_direction.size() > 0;
  }
  void rebuild_hessian(const Evaluation& evaluation, const CurvatureFilter& filter) {
    hessian_.rebuild(evaluation, {.sample_size = {64.0 * hessian_.get_costs().block_size + 65536},
                                  .filter = filter,
                                  .fixes_penalized_features = true});
  }
  Vector mask_penalized(const Vector& v) const {
    Vector masked = Vector::Zero(v.size());
    model_.layout().add_scaled(model_.penalty().is_unpenalized().cast<double>(), v, masked);
    return masked;
  }

  GlmEvaluator& model_;
  CurvatureFilter filter_;
  SampledHessian hessian_;
};

}  // namespace

RecessionTest test_recession(GlmEvaluator& model, const Vector& direction) {
  constexpr double kRoundOff = 1e-9, kMinDecrease = 1e-6;  // relative to the norm of a row's terms
  Dataset& data = model.data();
  const Batch all = Batch::all(model.rows());
  const Index outputs = model.layout().output_count, problems = model.layout().problem_count;
  LinearPredictors change;
  model.compute_predictors(direction, all, false, change);
  RowMajorMatrix squares = model.layout().as_matrix(direction).cwiseAbs2();
  if (model.layout().is_multinomial()) squares = squares.rowwise().sum().eval();
  Buffer<double> packed;
  data.pack_coefficients(squares.data(), problems, packed);
  const int task_count = data.choose_task_count(all, outputs);
  PartialSums counts(2, task_count);
  data.executor().run(task_count, [&](int task_index) {
    Eigen::ArrayXXd norms(kBlockRows, problems), increases(kBlockRows, outputs);
    data.for_each_block(
        all, task_index, task_count, problems, [&](Block& block, Index first, const RowIndices& rows) {
          const LossRows inputs =
              model.gather_loss_rows(task_index, all, rows, change.at(first), change.stride);
          model.loss().evaluate_recession_function(inputs, increases.data());
          block.square_entries();
          block.multiply(packed.data(), problems, norms.data(), kBlockRows);
          for (Index k = 0; k < outputs; ++k) {
            for (Index i = 0; i < rows.count; ++i) {
              if (!(inputs.weight[i] > 0)) continue;
              const double norm =
                  std::sqrt(norms(i, k % problems) + squares(model.layout().feature_count, k % problems));
              counts.get_task_sums(task_index)[0] += !(increases(i, k) <= kRoundOff * norm);
              counts.get_task_sums(task_index)[1] += increases(i, k) < -kMinDecrease * norm;
            }
          }
        });
  });
  return {counts.compute_total()[0], counts.compute_total()[1]};
}

Vector sparsify_recession_direction(const Vector& direction, const Array& magnitudes,
                                    const std::function<RecessionTest(const Vector&)>& test) {
  Index last_count = 0;
  for (const double fraction : {0.3, 1e-2, 1e-4, 1e-7, 1e-10, 0.0}) {
    const auto is_kept = magnitudes > fraction * magnitudes.maxCoeff();
    if (std::exchange(last_count, is_kept.count()) == is_kept.count()) continue;
    const Vector candidate = is_kept.select(direction, 0.0);
    if (test(candidate).passes()) return candidate;
  }
  return {};
}

Vector find_recession_direction(GlmEvaluator& model, const Vector& x, const Evaluation& evaluation,
                                HessianStructure structure, double saturation_threshold,
                                double threshold_factor) {
  RecessionFinder finder(model, structure, saturation_threshold);
  if (std::isinf(saturation_threshold)) {
    finder.test_point(x);
    return finder.recession_direction;
  }
  if (!finder.has_saturated_row(evaluation)) return {};
  if (threshold_factor > 1) {
    RecessionFinder relaxed_finder(model, structure, threshold_factor * saturation_threshold);
    if (relaxed_finder.project(evaluation, x, false) == DirectionStatus::recession)
      return relaxed_finder.recession_direction;
  }
  if (finder.project(evaluation, x, false) != DirectionStatus::increases_saturated_rows)
    return finder.recession_direction;
  // A rare feature's coefficient can have the wrong sign if other features saturate its rows. A descent
  // direction from zero cannot.
  Evaluation restarted;
  model.evaluate(Vector::Zero(x.size()), evaluation.batch, restarted);
  if (finder.project(evaluation, -restarted.gradient, true) == DirectionStatus::recession)
    return finder.recession_direction;
  // Penalized features can saturate rows that the unpenalized ones do not separate.
  if (model.penalty().is_unpenalized().all()) return {};
  const Vector unpenalized_fit = finder.fit_unpenalized_features(restarted);
  finder.project(restarted, unpenalized_fit, false);
  return finder.recession_direction;
}

}  // namespace fastsgd
