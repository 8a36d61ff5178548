#include "model/objective.hpp"

namespace fastsgd {

void Objective::extend(const Vector& x, const Batch& added_rows, const Batch& merged_batch,
                       Evaluation& evaluation) {
  if (added_rows.is_full()) return evaluate(x, added_rows, evaluation);
  Evaluation added;
  evaluate(x, added_rows, added);
  evaluation.merge(added, merged_batch);
}

void Evaluation::merge(const Evaluation& added, const Batch& merged_batch) {
  const Index old_row_count = batch.size(), added_row_count = added.batch.size();
  const double added_fraction = static_cast<double>(added_row_count) / merged_batch.size();
  // Chan, Golub and LeVeque's formula for pooling sums of squares.
  const auto count_groups = [](const Evaluation& evaluation) {
    return evaluation.chunks.empty() ? evaluation.batch.size() : std::ssize(evaluation.chunks);
  };
  const auto sum_squares = [&](const Evaluation& evaluation) {
    return count_groups(evaluation) > 1 ? evaluation.variance * (count_groups(evaluation) - 1) : 0;
  };
  const double between_group_squares =
      (added.gradient - gradient).squaredNorm() * old_row_count * added_fraction;
  variance = (sum_squares(*this) + sum_squares(added) + between_group_squares) /
             (count_groups(*this) + count_groups(added) - 1);
  gradient += added_fraction * (added.gradient - gradient);
  values += added_fraction * (added.values - values);
  value = values.sum();

  batch = merged_batch;
  chunks.insert(chunks.end(), added.chunks.begin(), added.chunks.end());
  if (!chunks.empty()) return;

  const Index output_count = predictors.values.size() / predictors.stride;
  LinearPredictors joined;
  joined.resize(merged_batch.size(), output_count);
  for (Index k = 0; k < output_count; ++k) {
    double* destination =
        std::copy_n(predictors.at(k * predictors.stride), old_row_count, joined.at(k * joined.stride));
    std::fill(std::copy_n(added.predictors.at(k * added.predictors.stride), added_row_count, destination),
              joined.at((k + 1) * joined.stride), 0.0);
  }
  predictors = std::move(joined);
}

}  // namespace fastsgd
