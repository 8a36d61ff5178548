#pragma once

#include <map>
#include "model/relaxed_outliers.hpp"
#include "oracle/partition_request.hpp"

namespace fastsgd {

// What a worker computes on its own rows. The sum of the partitions' responses is that of all the rows. None
// depends on an earlier request, so a lost partition can be rebuilt anywhere.
class Partition {
 public:
  // `weight_fraction` is this partition's part of the total weight.
  Partition(GlmEvaluator& model, const Vector& common_shift, double weight_fraction);

  Vector handle_request(const PartitionRequest& request);
  // F and then the smooth gradient, as means over the batch.
  Vector compute_gradient(const Vector& x, const Batch& batch);

 private:
  void select_model(const PartitionRequest& request);
  Vector compute_mean_response(const PartitionRequest& request);
  const Evaluation& evaluate(const Vector& x);
  Vector to_local(Vector x) const;
  // The transpose of to_local.
  void to_common(Eigen::Ref<Vector> gradient) const;
  template <class Use>
  auto with_sample(const PartitionRequest& request, Use&& use);
  Vector compute_diagonal(const Evaluation& evaluation, double curvature_floor);
  Vector compute_hessian(const PartitionRequest& request);
  Vector correct_duals(const PartitionRequest& request);

  GlmEvaluator& original_model_;
  GlmEvaluator* model_;  // or its relaxation
  Vector common_shift_;
  Vector shift_difference_;  // of this partition's shift from the common one
  double weight_fraction_;
  Vector point_;  // of latest_
  Evaluation latest_;
  std::optional<RelaxedOutliers> relaxed_outliers_;
  size_t update_count_ = 0;
  RelaxedOutliers::Update last_update_{0, 0};
  // Under one-vs-rest, each class that has been requested.
  std::map<Index, std::pair<std::unique_ptr<GlmEvaluator>, std::unique_ptr<Partition>>> class_partitions_;
};

}  // namespace fastsgd
