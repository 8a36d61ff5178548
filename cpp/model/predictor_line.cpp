#include "model/predictor_line.hpp"

namespace fastsgd {
namespace {

using simd::kLanes;
using simd::Pack;

class PredictorLine final : public Line {
 public:
  // If `end` is null, computes the predictors' change along `direction`.
  PredictorLine(GlmEvaluator& model, const Vector& x, const Evaluation& from, const Vector& direction,
                const LinearPredictors* end)
      : model_(model), from_(from), end_(end) {
    if (!end) model.compute_predictors(direction, from.batch, false, change_);
    const QuadraticPenalty& l2 = model.penalty().quadratic();
    penalty_ = {l2.compute_bilinear_form(x, x), l2.compute_bilinear_form(x, direction),
                l2.compute_bilinear_form(direction, direction)};
  }

  void evaluate(std::span<LinePoint> points) override {
    for (LinePoint& point : points) evaluate(point);
  }

 private:
  void evaluate(LinePoint& point) {
    const double t = point.step;
    const Index outputs = model_.layout().output_count;
    PartialSums sums(1 + model_.layout().problem_count, model_.choose_loss_task_count(from_.batch));
    model_.for_each_loss_block(
        from_.batch, from_.predictors,
        [&](int task_index, LossBlock& scratch, Index position, const RowIndices&, LossRows rows) {
          const double* start = rows.predictor;
          const double* other = (end_ ? *end_ : change_).at(position);
          const double origin = end_ ? 1 : 0;
          const auto for_each_change = [&, stride = rows.stride](auto&& visit) {
            for (Index k = 0; k < outputs; ++k) {
              for (Index i = 0; i < rows.count; i += kLanes) {
                const Pack z = simd::load(start + k * stride + i);
                visit(k * kBlockRows + i, z, simd::load(other + k * stride + i) - origin * z);
              }
            }
          };
          for_each_change([&](Index index, Pack z, Pack change) {
            simd::store(&scratch.predictors[index], z + t * change);
          });
          rows.predictor = scratch.predictors.data();
          rows.stride = kBlockRows;
          model_.loss().evaluate(rows, sums.get_task_sums(task_index) + 1, scratch.derivatives.data());
          Pack derivative{};
          for_each_change([&](Index index, Pack, Pack change) {
            derivative += simd::load(&scratch.derivatives[index]) * change;
          });
          sums.get_task_sums(task_index)[0] += simd::sum(derivative);
        });
    const Array total = sums.compute_total();
    point.value = total.tail(model_.layout().problem_count).sum() + 0.5 * penalty_[0] +
                  t * (penalty_[1] + 0.5 * t * penalty_[2]);
    point.derivative = total[0] + penalty_[1] + t * penalty_[2];
    model_.work_counter().add_rows(from_.batch.size());
  }

  GlmEvaluator& model_;
  const Evaluation& from_;
  const LinearPredictors* end_;
  LinearPredictors change_;
  std::array<double, 3> penalty_;  // x'Lx, x'Ld and d'Ld
};

}  // namespace

std::unique_ptr<Line> make_predictor_line(GlmEvaluator& model, const Vector& x, const Evaluation& from,
                                          const Vector& direction, const Evaluation* to) {
  return std::make_unique<PredictorLine>(model, x, from, direction, to ? &to->predictors : nullptr);
}

}  // namespace fastsgd
