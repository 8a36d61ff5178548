#pragma once

#include "model/glm_evaluator.hpp"
#include "model/hessian_factorization.hpp"

namespace fastsgd {

// The sampled rows that estimate one Term of the Hessian.
struct HessianSample {
  std::vector<Index> rows;
  std::vector<double> weight;      // row weight * curvature / probability
  std::vector<float> probability;  // of having been drawn
  std::vector<double> curvature;   // as it was when drawn

  Index size() const { return static_cast<Index>(rows.size()); }
  // The rows whose weight has not been negated.
  HessianSample get_included_rows() const;
  void add(Index row, double row_weight, double row_probability, double row_curvature);
};

// Some rows of each term's sample, by their indices in it.
using SampleIndices = std::vector<std::vector<Index>>;

// Draws about `sample_size` rows of the evaluated batch for each term. A row's probability is proportional to
// its curvature times its standardized squared norm, so rows with a rare feature are almost always drawn.
std::vector<HessianSample> sample_hessian(GlmEvaluator& model, const Evaluation& evaluation,
                                          std::span<const Term> terms, const CurvatureFilter& filter,
                                          double sample_size, std::uint64_t seed);

// Writes the curvatures of a block under `filter`.
void compute_filtered_curvatures(const Loss& loss, const LossRows& rows, std::span<const Term> terms,
                                 const CurvatureFilter& filter, double* out);

}  // namespace fastsgd
