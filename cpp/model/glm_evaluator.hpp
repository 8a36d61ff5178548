#pragma once

#include "data/dataset.hpp"
#include "model/glm_problem.hpp"
#include "model/observations.hpp"

namespace fastsgd {

struct RowWeights {
  double mean = 1;
  double effective_count;  // (sum of weights)^2 / sum of squared weights
};

// Computes sums over the rows of a GlmProblem that are in this process's memory.
class GlmEvaluator {
 public:
  // The problem's shift is that of `data`. A `mean_weight` replaces that of the observations as the weights'
  // divisor.
  GlmEvaluator(Dataset& data, Observations observations, GlmProblem problem,
               std::optional<double> mean_weight = std::nullopt);

  GlmProblem& problem() { return problem_; }
  const GlmProblem& problem() const { return problem_; }
  const ParameterLayout& layout() const { return problem_.layout(); }
  const Loss& loss() const { return problem_.loss(); }
  const Penalty& penalty() const { return problem_.penalty(); }
  Dataset& data() const { return data_; }
  Index rows() const { return data_.rows(); }
  const Observations& observations() const { return observations_; }
  const RowWeights& weights() const { return weights_; }
  WorkCounter& work_counter() { return work_; }

  // The fused pass: linear predictors, losses, the gradient and its variance, while each block is in cache.
  void evaluate(const Vector& x, const Batch& batch, Evaluation& out);
  // F of each independent problem, on all rows. It is not counted as work.
  Array compute_values(const Vector& x);
  // The linear predictors of x, or with `with_offset` false their change along x.
  void compute_predictors(const Vector& x, const Batch& batch, bool with_offset, LinearPredictors& out);
  // Without the penalty. If set, `observe` receives each block's weighted Hessians times X v. See Loss for
  // `curvature_floor`.
  using ProductObserver = std::function<void(int task_index, const LossRows& rows, const double* products)>;
  Vector multiply_loss_hessian(const Evaluation& evaluation, double curvature_floor, const Vector& v,
                               const ProductObserver& observe);

  // Afterward, gradient variances and row norms are measured with each feature scaled to a mean square of 1.
  void standardize_metric();
  // All ones until then. It is allocated on first use, since on wide data its page faults take milliseconds.
  const Array& metric() const {
    return metric_.size() > 0 ? metric_ : metric_.setOnes(layout().feature_count + 1);
  }
  // Of the rows of the batch last evaluated, by position. The intercept's 1 is included.
  const double* squared_norms() const { return norms_.data(); }

  int choose_loss_task_count(const Batch& batch) const {
    return data_.executor().choose_task_count(12.0 * batch.size() * layout().output_count);
  }
  // Calls visit(task_index, scratch, position, rows, loss rows) over cached predictors, in
  // choose_loss_task_count tasks.
  template <class Visit>
  void for_each_loss_block(const Batch& batch, const LinearPredictors& predictors, Visit&& visit) {
    const int task_count = choose_loss_task_count(batch);
    data_.executor().run(task_count, [&](int task_index) {
      for_each_row_block(
          batch, task_index, task_count, kBlockRows, data_.executor(),
          [&](Index position, const RowIndices& rows) {
            visit(task_index, scratch_[task_index], position, rows,
                  gather_loss_rows(task_index, batch, rows, predictors.at(position), predictors.stride));
          });
    });
  }
  // The weights are scaled so that a sum over the batch estimates the weighted mean.
  LossRows gather_loss_rows(int task_index, const Batch& batch, const RowIndices& rows,
                            const double* predictor, Index stride) {
    return scratch_[task_index].gather(observations_, rows, 1 / (weights_.mean * batch.size()),
                                       batch.row_factors(), predictor, stride);
  }

 private:
  void pack_point(const Vector& x);
  void compute_block_predictors(Block& block, const RowIndices& rows, const Vector& x, bool with_offset,
                                double* z, Index stride) const;

  Dataset& data_;
  Observations observations_;
  GlmProblem problem_;
  RowWeights weights_;
  WorkCounter work_;

  std::vector<LossBlock> scratch_;
  Buffer<double> packed_point_;
  bool is_point_zero_ = false;  // as at the start of a fit; then it is not packed
  mutable Array metric_;
  Buffer<double> packed_metric_;  // null until it is standardized
  Buffer<double> norms_;
  Batch norms_batch_;
};

// Consecutive classes, each against the rest. `data` is that of the model, or a view of it.
std::unique_ptr<GlmEvaluator> select_outputs(GlmEvaluator& model, Index first, Index count, Dataset& data);

// Of the smooth objective.
inline Vector multiply_hessian(GlmEvaluator& model, const Evaluation& evaluation, double curvature_floor,
                               const Vector& v) {
  Vector product = model.multiply_loss_hessian(evaluation, curvature_floor, v, {});
  model.penalty().quadratic().add_product(v, product);
  return product;
}

// The loss alone, at each column of `points`, in one read of the batch.
Vector compute_losses(GlmEvaluator& model, const ColMajorMatrix& points, const Batch& batch);

// The typical size of the terms that are summed into a linear predictor.
inline double compute_predictor_scale(const GlmEvaluator& model, const Vector& x) {
  return std::sqrt(model.layout().compute_dots(model.metric().inverse(), x, x).sum());
}

inline double estimate_pass_cycles(const GlmEvaluator& model, const Batch& batch) {
  return batch.size() * model.data().matrix().estimate_row_cycles(model.layout().output_count);
}

}  // namespace fastsgd
