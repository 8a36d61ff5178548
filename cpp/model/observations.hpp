#pragma once

#include "base/simd.hpp"
#include "loss/loss.hpp"
#include "model/objective.hpp"

namespace fastsgd {

// The per-row data other than X. The caller keeps the arrays alive.
struct Observations {
  const double* target;
  const double* weight = nullptr;  // null where all are 1
  const double* offset = nullptr;  // rows x outputs, or null
  Index offset_stride = 1;
  Index classes = 0;                         // 0 for regression
  std::span<const Index> outlier_rows = {};  // ascending; never left out of a Hessian's sample
  const double* scale = nullptr;             // see LossRows

  double offset_at(Index row, Index output) const { return offset[row * offset_stride + output]; }
};

// One thread's buffers for passing a block of rows to the loss.
class LossBlock {
 public:
  explicit LossBlock(Index outputs) : predictors(outputs * kBlockRows), derivatives(outputs * kBlockRows) {}

  // Gathers the rows' targets and weights. Each weight is multiplied by `unit`, and by its row's factor if
  // any.
  LossRows gather(const Observations& observations, const RowIndices& rows, double weight_scale,
                  const double* factor, const double* predictor, Index stride) {
    const Index count = rows.count, padded = round_up(count, 8);
    const bool in_place = rows.consecutive && count == padded;
    if (in_place) {
      simd::prefetch(observations.target + rows.index[0] + count, rows.lookahead_count);
    } else {
      for (Index i = 0; i < count; ++i) target_[i] = observations.target[rows.index[i]];
      for (Index i = 0; !rows.consecutive && i < rows.lookahead_count; ++i)
        __builtin_prefetch(observations.target + rows.index[count + i]);
      std::fill(target_ + count, target_ + padded, 1.0);
    }
    if (observations.weight) {
      for (Index i = 0; i < count; ++i) weight_[i] = weight_scale * observations.weight[rows.index[i]];
    } else {
      std::fill_n(weight_, count, weight_scale);
    }
    for (Index i = 0; factor && i < count; ++i) weight_[i] *= factor[rows.index[i]];
    if (count < padded) std::fill(weight_ + count, weight_ + padded, 0.0);
    for (Index i = 0; observations.scale && i < padded; ++i)
      scale_[i] = i < count ? observations.scale[rows.index[i]] : 1.0;
    return {in_place ? observations.target + rows.index[0] : target_,
            weight_,
            predictor,
            stride,
            padded,
            observations.scale ? scale_ : nullptr};
  }

  // Scratch space, kBlockRows for each output.
  Buffer<double> predictors;
  Buffer<double> derivatives;

 private:
  alignas(64) double target_[kBlockRows];
  alignas(64) double weight_[kBlockRows];
  alignas(64) double scale_[kBlockRows];
};

}  // namespace fastsgd
