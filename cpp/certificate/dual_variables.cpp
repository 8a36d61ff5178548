#include "certificate/dual_variables.hpp"

#include "linalg/cholesky.hpp"

namespace fastsgd {
namespace {

// Returns a factor in [0, 1] for each group of dual variables, such that the scaled variables sum to zero.
// Each column of `sums` is one group's sum.
Array compute_balancing_factors(const ColMajorMatrix& sums) {
  Vector factors = Vector::Ones(sums.cols());
  if (sums.rows() == 1) {
    if (const double excess = sums.sum(); excess != 0) factors[excess > 0] -= excess / sums(excess > 0);
    return factors;
  }
  const ColMajorMatrix gram = sums.lazyProduct(sums.transpose()).array() + sums.squaredNorm() / sums.size();
  for (int iteration = 0; iteration < 2; ++iteration)
    factors -= sums.transpose() * solve_symmetric(gram, sums * factors);
  const bool is_valid = factors.minCoeff() > 0 && (sums * factors).norm() <= 1e-13 * sums.norm();
  return is_valid ? Array(factors / factors.maxCoeff()) : Array::Zero(sums.cols());
}

}  // namespace

DualVariables::DualVariables(GlmEvaluator& model)
    : model_(model), stride_(2 * model.layout().output_count + model.layout().problem_count + 1) {
  storage_.assign_zeros(model.rows() * stride_);
  for (Index row = 0; row < model.rows(); ++row) *get_row(row).squared_norm = kNaN;
}

void DualVariables::scale(double factor) {
  Eigen::Map<Eigen::ArrayXXd>(storage_.data(), stride_, model_.rows())
      .topRows(model_.layout().output_count + model_.layout().problem_count) *= factor;
}

// An unpenalized intercept requires dual variables that sum to zero. Losses are nonnegative, so a minorant
// remains valid when scaled down. They are scaled in groups: by sign, or for softmax by class.
GapBounds DualVariables::compute_bounds(const Vector& x, const LinearPredictors& predictors, double drift) {
  const Batch all = Batch::all(model_.rows());
  const Index problems = model_.layout().problem_count, width = model_.layout().output_count / problems,
              groups = std::max<Index>(width, 2);
  // For each group, the sums of the minorants' values, gradient norms and dual variables.
  const Index record_size = 2 + width;
  PartialSums sums(problems + problems * groups * record_size, model_.choose_loss_task_count(all));
  model_.for_each_loss_block(
      all, predictors,
      [&](int task_index, LossBlock& scratch, Index, const RowIndices& rows, const LossRows& inputs) {
        model_.loss().evaluate(inputs, sums.get_task_sums(task_index), scratch.derivatives.data());
        for (Index i = 0; i < rows.count; ++i) {
          const auto [derivatives, constants, last_changes, squared_norm] = get_row(rows.index[i]);
          if (std::isnan(*squared_norm)) continue;
          const double weight = inputs.weight[i], row_norm = std::sqrt(*squared_norm);
          for (Index p = 0; p < problems; ++p) {
            double* group_sum =
                sums.get_task_sums(task_index) + problems +
                (p * groups + (width > 1 ? static_cast<Index>(inputs.target[i]) : derivatives[p] > 0)) *
                    record_size;
            double value = constants[p];
            for (Index k = 0; k < width; ++k) {
              value += derivatives[p + k] * inputs.predictor[(p + k) * inputs.stride + i];
              group_sum[1] += weight * std::abs(derivatives[p + k]) * row_norm;
              group_sum[2 + k] += weight * derivatives[p + k];
            }
            group_sum[0] += weight * value;
          }
        }
      });
  const Array total = sums.compute_total();
  GapBounds bounds{total.head(problems) + model_.penalty().evaluate(x), total.head(problems)};
  for (Index p = 0; p < problems; ++p) {
    const Eigen::Map<const ColMajorMatrix> group_sums(&total[problems + p * groups * record_size],
                                                      record_size, groups);
    const Array factors = model_.layout().fits_intercept
                              ? compute_balancing_factors(group_sums.bottomRows(width))
                              : Array::Ones(groups);
    const double alpha = model_.penalty().quadratic().strengths()[0];
    const double gradient_change = group_sums.row(1).dot((1 - factors).matrix()) +
                                   alpha * drift;  // bounds the change in the mean gradient
    const double gap = bounds.gaps[p] - group_sums.row(0).dot(factors.matrix()) +
                       gradient_change * gradient_change / (2 * alpha);
    bounds.gaps[p] = std::min(std::max(gap, 0.0), bounds.values[p]);
  }
  return bounds;
}

}  // namespace fastsgd
