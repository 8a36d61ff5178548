#include "online/curvature_summary.hpp"

#include "online/row_statistics.hpp"

namespace fastsgd {

Vector summarize_curvature(GlmEvaluator& model, const Vector& x) {
  constexpr Index kMaxSampleSize = 256;  // rows
  const Observations& observations = model.observations();
  const Index d = model.layout().feature_count, sample_size = std::min(model.rows(), kMaxSampleSize);
  std::vector<Index> rows(sample_size);
  Batch::stratified(model.rows(), sample_size, 0).get_row_indices(0, sample_size, rows.data());
  if (observations.weight) std::erase_if(rows, [&](Index i) { return observations.weight[i] == 0; });
  if (rows.empty()) return {};
  const Batch batch = Batch::from_indices(rows);
  LinearPredictors predictors;
  model.compute_predictors(x, batch, true, predictors);

  const Index row_count = std::ssize(rows);
  double scale = model.loss().traits().is_translation_invariant ? 0 : 1, curvature = 0;
  for (Index i = 0; i < row_count && model.loss().traits().is_translation_invariant; ++i)
    scale += std::abs(*predictors.at(i) - observations.target[rows[i]]) / row_count;
  for (Index k = 0; k < model.layout().output_count; ++k) {
    const std::unique_ptr<Loss> loss = model.loss().select_outputs(k, 1);
    for (Index i = 0; i < row_count; ++i)
      curvature += compute_secant_curvature(*loss, observations.target[rows[i]],
                                            predictors.at(i)[k * predictors.stride], scale);
  }

  Vector summary = Vector::Zero(1 + 2 * d);
  summary[0] = std::max(curvature, scale > 0 ? 1 / scale : 1) / (row_count * model.layout().output_count);
  auto mean = summary.segment(1, d), variance = summary.tail(d);
  model.data().for_each_block(batch, 0, 1, 1, [&](Block& block, Index, const RowIndices& loaded) {
    for (Index i = 0; i < loaded.count; ++i) {
      const SparseRow row = block.entries(i);
      for (Index e = 0; e < row.size; ++e) {
        mean[row.columns[e]] += row.values[e] * model.layout().fits_intercept;
        variance[row.columns[e]] += row.values[e] * row.values[e];
      }
    }
  });
  mean /= row_count;
  variance = (variance / row_count - mean.cwiseAbs2()).cwiseMax(0);
  const Vector& shift = model.data().matrix().shift();
  mean.head(shift.size()) += shift;
  return summary;
}

}  // namespace fastsgd
