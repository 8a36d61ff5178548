#include "hessian/compression.hpp"

#include <numeric>

#include "hessian/sampled_hessian.hpp"
#include "model/null_model.hpp"

namespace fastsgd {

// With the intercept eliminated, F = (w, 1)' G (w, 1) / 2. The rows are those of G's Cholesky factor.
std::optional<Compression> compress_least_squares(GlmEvaluator& model, double tol) {
  const Index d = model.layout().feature_count;
  const Vector null_point = make_null_point(model);
  Evaluation evaluation;
  model.evaluate(null_point, Batch::all(model.rows()), evaluation);
  std::vector<Index> columns(d);
  std::iota(columns.begin(), columns.end(), 0);
  SampledHessian sampled(model, std::move(columns));
  sampled.draw_samples(evaluation, {});
  const ColMajorMatrix hessian = sampled.assemble();

  Cholesky cholesky(d + 1);
  auto gram = cholesky.matrix();
  gram = hessian;
  gram.row(d) << evaluation.gradient.head(d).transpose(), 2 * evaluation.value;
  Vector means(d + 1);  // of the columns, and of the residual
  means << hessian.col(d).head(d), evaluation.gradient[d];
  const Array uncentered = gram.diagonal();
  cholesky.subtract_outer(means, model.data().executor());
  if (!(gram.diagonal().array() >= 1e-3 * uncentered).all()) return std::nullopt;
  cholesky.factor(Array::Constant(d + 1, 1e-280), nullptr);
  if (!(cholesky.estimate_smallest_eigenvalue() > 100 * Cholesky::kMinRidge / tol)) return std::nullopt;

  Compression compressed{std::sqrt(d + 1.0) * cholesky.get_lower_factor().transpose(), -means};
  compressed.rows.col(d) *= -1;
  compressed.intercept[d] += null_point[d];
  const Vector& shift = model.data().matrix().shift();
  compressed.intercept.head(shift.size()) -= shift;
  return compressed;
}

}  // namespace fastsgd
