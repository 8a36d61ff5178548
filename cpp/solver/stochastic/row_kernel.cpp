#include "solver/stochastic/row_kernel.hpp"

#include "data/formats/dense.hpp"
#include "solver/stochastic/sgd_coefficients.hpp"

namespace fastsgd {
namespace {

DenseRow get_block_row(const DenseBlock& block, Index i) { return block.get_padded_row(i); }
SparseRow get_block_row(const Block& block, Index i) { return block.entries(i); }

template <class RowBlock, class Coefficients>
class TypedRowKernel final : public RowKernel {
 public:
  TypedRowKernel(GlmEvaluator& model, bool accumulates_sum)
      : model_(model), scratch_(model.layout().output_count) {
    for (Index k = 0; k < model.layout().output_count; ++k)
      coefficients_.emplace_back(model.penalty(), model.layout().feature_count, accumulates_sum);
  }

  double run(State& state, StepRule& rule, const Batch& batch, Vector* sum) override {
    const Index output_count = model_.layout().output_count, d = model_.layout().feature_count;
    auto x = model_.layout().as_matrix(state.x);
    for (Index k = 0; k < output_count; ++k) coefficients_[k].values.array().head(d) = x.col(k).head(d);
    intercept_ = x.row(d);
    intercept_sum_ = predictors_ = derivatives_ = Array::Zero(output_count);
    rule.compute_step_size(state);  // may need a pass over the data, which cannot be nested in the one below
    Array losses = Array::Zero(model_.layout().problem_count);
    const Index first_iteration = state.iteration;
    try {
      model_.data().for_each_block(batch, 0, 1, 1, [&](Block& block, Index, const RowIndices& rows) {
        const LossRows inputs =
            model_.gather_loss_rows(0, batch, rows, scratch_.predictors.data(), kBlockRows);
        run_block(state, rule, static_cast<RowBlock&>(block), rows, inputs,
                  static_cast<double>(batch.size()));
        model_.loss().evaluate(inputs, losses.data(), scratch_.derivatives.data());
      });
    } catch (const Timeout&) {  // the completed steps are kept, and run_minimizer detects the timeout
    }
    const Index step_count = state.iteration - first_iteration;
    for (Index k = 0; k < output_count; ++k) {
      coefficients_[k].flush_lazy_updates();
      x.col(k).head(d) = coefficients_[k].values.array().head(d);
      if (sum) model_.layout().as_matrix(*sum).col(k).head(d).array() += coefficients_[k].sum.array().head(d);
      coefficients_[k].sum.array().setZero();
    }
    x.row(d) = intercept_;
    if (sum) sum->tail(output_count).array() += intercept_sum_;
    model_.work_counter().add_rows(step_count);
    return losses.sum() * (static_cast<double>(batch.size()) / step_count);
  }

 private:
  void run_block(State& state, StepRule& rule, const RowBlock& block, const RowIndices& rows,
                 const LossRows& inputs, double weight_scale) {
    const Index output_count = model_.layout().output_count;
    const Observations& observations = model_.observations();
    for (Index k = 0; k < output_count; ++k)
      std::fill_n(&scratch_.predictors[k * kBlockRows], inputs.count, 0.0);
    for (Index i = 0; i < rows.count; ++i) {
      const auto& row = get_block_row(block, i);
      ++state.iteration;
      const double step = state.last_step = rule.compute_step_size(state);
      const double intercept_ratio = model_.layout().fits_intercept ? state.get_intercept_ratio(step) : 0;
      for (Index k = 0; k < output_count; ++k) {
        predictors_[k] = coefficients_[k].dot(row) + intercept_[k] +
                         (observations.offset ? observations.offset_at(rows.index[i], k) : 0.0);
        scratch_.predictors[k * kBlockRows + i] = predictors_[k];
      }
      model_.loss().compute_row_derivatives(inputs.target[i], predictors_.data(), derivatives_.data());
      for (Index k = 0; k < output_count; ++k) {
        const double factor =
            inputs.weight[i] > 0 ? -step * weight_scale * inputs.weight[i] * derivatives_[k] : 0.0;
        coefficients_[k].update(row, step, factor);
        intercept_sum_[k] += intercept_[k] += intercept_ratio * factor;
      }
    }
  }

  GlmEvaluator& model_;
  LossBlock scratch_;
  std::vector<Coefficients> coefficients_;
  Array intercept_;
  Array intercept_sum_;
  Array predictors_;
  Array derivatives_;
};

}  // namespace

std::unique_ptr<RowKernel> make_row_kernel(GlmEvaluator& model, bool accumulates_sum) {
  if (!model.data().matrix().is_sparse())
    return std::make_unique<TypedRowKernel<DenseBlock, EagerCoefficients>>(model, accumulates_sum);
  if (model.penalty().is_uniform())
    return std::make_unique<TypedRowKernel<Block, LazyCoefficients>>(model, accumulates_sum);
  if (!accumulates_sum)
    return std::make_unique<TypedRowKernel<Block, LazyPerColumnCoefficients>>(model, accumulates_sum);
  return std::make_unique<TypedRowKernel<Block, EagerCoefficients>>(model, accumulates_sum);
}

}  // namespace fastsgd
