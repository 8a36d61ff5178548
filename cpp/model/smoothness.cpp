#include "model/smoothness.hpp"
#include "linalg/lanczos.hpp"

namespace fastsgd {

double compute_loss_smoothness(const GlmEvaluator& model) {
  const Observations& observations = model.observations();
  return model.loss().smoothness(
      observations.classes > 0 ? 1 : Array::Map(observations.target, model.rows()).abs().maxCoeff());
}

double estimate_row_condition(const GlmEvaluator& model) {
  return compute_loss_smoothness(model) *
         model.data().estimate_mean_squared_norm(model.penalty().get_dual_metric()) /
         (model.penalty().quadratic().strengths()[0] * model.weights().effective_count);
}

RowSmoothness compute_row_smoothness(const GlmEvaluator& model) {
  Array constants = model.data().compute_squared_row_norms() + model.layout().fits_intercept;
  if (const double* weight = model.observations().weight)
    constants *= Array::Map(weight, model.rows()) / model.weights().mean;
  constants =
      (compute_loss_smoothness(model) * constants + model.penalty().quadratic().strengths().maxCoeff())
          .max(1e-290);
  const double max_constant = constants.maxCoeff(), mean = constants.mean();
  return {std::move(constants), max_constant, mean};
}

double compute_smoothness(GlmEvaluator& model, double tol) {
  Dataset& data = model.data();
  const Batch all = Batch::all(model.rows());
  const Index d = model.layout().feature_count;
  const bool fits_intercept = model.layout().fits_intercept;
  Buffer<double> packed;
  const auto multiply_second_moment = [&](const Vector& v) {
    Vector product(d + 1);
    data.pack_coefficients(v.data(), 1, packed);
    PartialSums intercept(1, data.choose_task_count(all, 1));
    data.accumulate(
        all, 1, product.data(), [&](int task_index, Block& block, Index, const RowIndices& rows, double* g) {
          alignas(64) double u[kBlockRows];
          block.multiply(packed.data(), 1, u, kBlockRows);
          const double* weight = model.gather_loss_rows(task_index, all, rows, u, kBlockRows).weight;
          for (Index i = 0; i < rows.count; ++i)
            *intercept.get_task_sums(task_index) += u[i] = weight[i] * (u[i] + fits_intercept * v[d]);
          block.add_rows(u, 1, g);
        });
    product[d] = fits_intercept * intercept.compute_total()[0];
    return product;
  };
  return std::max(1e-290, compute_loss_smoothness(model) *
                                  estimate_largest_eigenvalue(multiply_second_moment, d + 1, tol) +
                              model.penalty().quadratic().strengths().maxCoeff());
}

Eigen::ArrayX2d compute_column_moments(GlmEvaluator& model) {
  const Batch all = Batch::all(model.rows());
  Eigen::ArrayX2d moments(model.layout().feature_count, 2);
  for (const bool is_squared : {false, true}) {
    model.data().accumulate(all, 1, &moments(0, is_squared),
                            [&](int task_index, Block& block, Index, const RowIndices& rows, double* sum) {
                              if (is_squared) block.square_entries();
                              block.add_rows(model.gather_loss_rows(task_index, all, rows, nullptr, 0).weight,
                                             1, sum);
                            });
  }
  if (model.layout().fits_intercept) moments.col(1) -= moments.col(0).square();
  return moments;
}

}  // namespace fastsgd
