#pragma once

#include "base/types.hpp"

namespace fastsgd {

// What the client sends to every partition in one round. Points are in coordinates that all partitions share:
// the intercept belongs to X less one common shift.
struct PartitionRequest {
  // The comments give each response.
  enum class Kind {
    values,   // F of each independent problem
    hessian,  // F, the smooth gradient, the sample's gap overestimation, and the Hessian on `features` or its
              // diagonal
    product,  // the Hessian on all rows times `direction`
    dual_correction,    // for the step `direction`: the gap, the infeasible count and the product; see
                        // DualCorrection
    dominant_rows,      // 1 if the partition has any: see data/outliers.hpp
    recession,          // the RecessionTest of `direction`
    null_objective,     // the partition's own F0; the mean is at most the true one
    extreme_outliers,   // their count
    relaxation_update,  // the counts from the last of `relaxation_updates`
    scaled_loss,        // see RelaxedOutliers
  };
  // The arguments of one RelaxedOutliers::update.
  struct RelaxationUpdate {
    Vector x;
    double allowed_gap;
    bool is_stalled;
  };

  // As plain numbers, for transport.
  Vector serialize() const;
  static PartitionRequest deserialize(std::span<const double> message);

  Kind kind;
  Vector x = {};
  Vector direction = {};
  double curvature_floor = 0;
  // Of the sampled Hessian, ascending. It also has the intercept, and one output after another. Absent for no
  // sample.
  std::optional<std::vector<Index>> features = {};
  std::vector<Vector> infeasible_steps = {};  // whose rows are excluded from the sample, in order
  std::optional<Index> output = {};           // if present, the problem is this class against the rest
  std::optional<std::vector<RelaxationUpdate>> relaxation_updates =
      {};  // if present, the problem is their relaxation
};

}  // namespace fastsgd
