#include "hessian/row_sampling.hpp"

namespace fastsgd {
namespace {

// The minimum probability, as a fraction of the uniform one. It bounds each row's importance weight.
constexpr double kMinUniformFraction = 0.02;

// For each term, the rate at which sum_i min(1, rate * score_i) is about `fraction` of the rows.
Array find_sampling_rates(GlmEvaluator& model, const Evaluation& evaluation, std::span<const Term> terms,
                          const CurvatureFilter& filter, double fraction, std::uint64_t seed) {
  const Index count = std::ssize(terms), outputs = model.layout().output_count;
  const Batch pilot = Batch::stratified(evaluation.batch.size(),
                                        std::clamp<Index>(evaluation.batch.size() / 16, 64, 1024), seed);
  Eigen::ArrayXXd scores(pilot.size(), count), curvatures(kBlockRows, count), predictors(kBlockRows, outputs);
  for_each_row_block(
      pilot, 0, 1, kBlockRows, model.data().executor(), [&](Index first, const RowIndices& positions) {
        Index rows[kBlockRows];
        predictors.setZero();
        for (Index i = 0; i < positions.count; ++i) {
          evaluation.batch.get_row_indices(positions.index[i], 1, rows + i);
          for (Index k = 0; k < outputs; ++k)
            predictors(i, k) = evaluation.predictors.at(positions.index[i])[k * evaluation.predictors.stride];
        }
        const LossRows inputs = model.gather_loss_rows(0, evaluation.batch, RowIndices{rows, positions.count},
                                                       predictors.data(), kBlockRows);
        compute_filtered_curvatures(model.loss(), inputs, terms, filter, curvatures.data());
        for (Index i = 0; i < positions.count; ++i) {
          scores.row(first + i) =
              curvatures.row(i) * inputs.weight[i] * model.squared_norms()[positions.index[i]];
        }
      });
  Array rates(count);
  for (Index t = 0; t < count; ++t) {
    rates[t] = std::min(1e300, fraction / scores.col(t).mean());
    for (int iteration = 0; iteration < 6 && rates[t] < 1e300; ++iteration) {
      rates[t] *= fraction / (rates[t] * scores.col(t)).min(1.0).mean();
    }
  }
  return rates.min(1e300);
}

}  // namespace

void HessianSample::add(Index row, double row_weight, double row_probability, double row_curvature) {
  rows.push_back(row);
  weight.push_back(row_weight);
  probability.push_back(static_cast<float>(row_probability));
  curvature.push_back(row_curvature);
}

HessianSample HessianSample::get_included_rows() const {
  HessianSample kept;
  for (Index s = 0; s < size(); ++s) {
    if (weight[s] > 0) kept.add(rows[s], weight[s], probability[s], curvature[s]);
  }
  return kept;
}

void compute_filtered_curvatures(const Loss& loss, const LossRows& rows, std::span<const Term> terms,
                                 const CurvatureFilter& filter, double* out) {
  loss.compute_curvatures(rows, terms, filter.curvature_floor, out);
  for (size_t t = 0; t < terms.size() && filter.threshold > 0; ++t, out += kBlockRows) {
    std::replace_if(
        out, out + rows.count, [&](double curvature) { return curvature < filter.threshold; }, 0.0);
  }
}

std::vector<HessianSample> sample_hessian(GlmEvaluator& model, const Evaluation& evaluation,
                                          std::span<const Term> terms, const CurvatureFilter& filter,
                                          double sample_size, std::uint64_t seed) {
  const Index count = std::ssize(terms);
  const double fraction = std::min(1.0, sample_size / evaluation.batch.size());
  const Array rates = fraction < 1 ? find_sampling_rates(model, evaluation, terms, filter, fraction, seed)
                                   : Array::Zero(count);
  const double min_probability = kMinUniformFraction * fraction;

  const int task_count = model.choose_loss_task_count(evaluation.batch);
  std::vector<std::vector<HessianSample>> drawn(task_count);
  std::vector<Array> curvatures(task_count, Array(count * kBlockRows));
  model.for_each_loss_block(
      evaluation.batch, evaluation.predictors,
      [&](int task_index, LossBlock&, Index position, const RowIndices& rows, const LossRows& inputs) {
        if (drawn[task_index].empty()) drawn[task_index].resize(count);
        compute_filtered_curvatures(model.loss(), inputs, terms, filter, curvatures[task_index].data());
        const auto outliers = model.observations().outlier_rows;
        for (Index t = 0; t < count; ++t) {
          const double* curvature = &curvatures[task_index][t * kBlockRows];
          const double rate = rates[t];
          const std::uint64_t stream = random_bits(seed, t);
          double probabilities[kBlockRows];
          int keep[kBlockRows], kept[kBlockRows], size = 0;
          std::fill_n(probabilities, rows.count, 1.0);
          // The norms are of the batch last evaluated. If all rows are taken, that may be only the latest
          // part of this batch.
          if (fraction < 1) {
            const double* norms = model.squared_norms() + position;
            for (Index i = 0; i < rows.count; ++i)
              probabilities[i] =
                  std::min(1.0, std::max(min_probability, inputs.weight[i] * curvature[i] * norms[i] * rate));
          }
          for (Index i = 0; i < rows.count && !outliers.empty(); ++i) {
            if (std::ranges::binary_search(outliers, rows.index[i])) probabilities[i] = 1;
          }
          for (Index i = 0; i < rows.count; ++i)
            keep[i] = (random_uniform(stream, position + i) < probabilities[i]) & (curvature[i] > 0);
          for (int i = 0; i < rows.count; ++i) {
            kept[size] = i;
            size += keep[i];
          }
          for (const int i : std::span(kept, size)) {
            drawn[task_index][t].add(rows.index[i], inputs.weight[i] * curvature[i] / probabilities[i],
                                     probabilities[i], curvature[i]);
          }
        }
      });

  std::vector<HessianSample> samples(count);
  const auto append = [](auto& to, auto& from) {
    to.empty() ? to.swap(from) : void(to.insert(to.end(), from.begin(), from.end()));
  };
  for (auto& task_samples : drawn) {
    for (size_t t = 0; t < task_samples.size(); ++t) {
      append(samples[t].rows, task_samples[t].rows);
      append(samples[t].weight, task_samples[t].weight);
      append(samples[t].probability, task_samples[t].probability);
      append(samples[t].curvature, task_samples[t].curvature);
    }
  }
  return samples;
}

}  // namespace fastsgd
