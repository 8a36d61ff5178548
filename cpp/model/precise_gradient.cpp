#include "model/precise_gradient.hpp"

namespace fastsgd {

Vector compute_precise_gradient(GlmEvaluator& model, const Vector& x) {
  const Observations& observations = model.observations();
  const Index d = model.layout().feature_count;
  std::vector<long double> sums(d + 1);
  long double total_weight = 0;
  model.data().for_each_block(
      Batch::all(model.rows()), 0, 1, 1, [&](Block& block, Index first, const RowIndices& rows) {
        for (Index i = first; i < first + rows.count; ++i) {
          const SparseRow row = block.entries(i - first);
          long double residual = static_cast<long double>(x[d]) - observations.target[i] +
                                 (observations.offset ? observations.offset_at(i, 0) : 0);
          for (Index e = 0; e < row.size; ++e)
            residual += static_cast<long double>(row.values[e]) * x[row.columns[e]];
          const double weight = observations.weight ? observations.weight[i] : 1;
          total_weight += weight;
          sums[d] += residual *= weight;
          for (Index e = 0; e < row.size; ++e) sums[row.columns[e]] += residual * row.values[e];
        }
      });
  Vector gradient(d + 1);
  for (Index j = 0; j <= d; ++j)
    gradient[j] = static_cast<double>(
        sums[j] / total_weight + static_cast<long double>(model.penalty().quadratic().strengths()[j]) * x[j]);
  gradient[d] *= model.layout().fits_intercept;
  return gradient;
}

}  // namespace fastsgd
