#include "model/null_model.hpp"

namespace fastsgd {

Vector compute_null_intercept(const GlmEvaluator& model) {
  const Index outputs = model.layout().output_count;
  if (!model.layout().fits_intercept) return Vector::Zero(outputs);
  const auto [target, weight, offset, offset_stride, classes, outlier_rows, scale] = model.observations();
  const auto compute_mean =
      [&](const auto& values) {  // of an expression, never of mapped memory: see simd::sum
        return weight ? (values * Eigen::Map<const Array>(weight, model.rows())).mean() / model.weights().mean
                      : (1.0 * values).mean();
      };
  const double mean_target = compute_mean(Eigen::Map<const Array>(target, model.rows()));
  Vector mean = Vector::Constant(std::max<Index>(classes, 1), mean_target);
  if (classes > 2) {
    mean.setZero();
    for (Index i = 0; i < model.rows(); ++i)
      mean[static_cast<Index>(target[i])] += weight ? weight[i] / model.weights().mean : 1.0;
    mean /= model.rows();
  }
  Vector intercept = model.loss().compute_null_predictors(mean);
  for (Index k = 0; offset && k < outputs; ++k) {
    intercept[k] -= compute_mean(Eigen::Map<const Array, 0, Eigen::InnerStride<>>(
        offset + k, model.rows(), Eigen::InnerStride<>(offset_stride)));
  }
  if (model.layout().is_multinomial()) intercept.array() -= intercept.mean();
  return intercept;
}

Vector make_null_point(const GlmEvaluator& model) {
  Vector x = Vector::Zero(model.layout().dimension());
  x.tail(model.layout().output_count) = compute_null_intercept(model);
  return x;
}

}  // namespace fastsgd
