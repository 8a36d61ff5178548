#pragma once

#include "model/relaxation.hpp"
#include "oracle/partition_request.hpp"

namespace fastsgd {

// What the client knows of rows that lie in partitions.
struct PartitionedRows {
  // One round: the sum of every Partition's response.
  std::function<Vector(PartitionRequest)> send_request;
  Index row_count;
  Vector null_intercept;
  double loss_smoothness;
};

// The oracle of rows on a cluster. Each evaluation is one round, which also returns the Hessian, or its
// diagonal if the matrix is too large to send. A round counts as one pass of work.
class PartitionedOracle final : public LossOracle {
 public:
  PartitionedOracle(GlmProblem problem, PartitionedRows rows, Executor& executor)
      : problem_(std::move(problem)), rows_(std::move(rows)), executor_(executor) {}

  GlmProblem& problem() override { return problem_; }
  WorkCounter& work_counter() override { return work_; }
  Executor& executor() override { return executor_; }
  CostModel get_costs() const override;
  GlmEvaluator* get_local_evaluator() override { return nullptr; }
  void evaluate(const Vector& x, const Batch& batch, double curvature_floor, Evaluation& out) override;
  std::unique_ptr<Line> make_line(const Vector& x, const Evaluation& from, const Vector& direction,
                                  const Evaluation& to) override;
  Array compute_values(const Vector& x) override;
  Vector multiply_hessian(const Evaluation& evaluation, double curvature_floor, const Vector& v) override;
  HessianStructure choose_hessian_structure(double max_passes) const override;
  std::unique_ptr<HessianFactorization> make_hessian(HessianStructure structure) override;
  AssembledHessian assemble_hessian(const Evaluation& evaluation, std::span<const Index> features,
                                    const HessianOptions& options) override;
  const Array& get_feature_metric() override { return metric_; }
  std::unique_ptr<DualSystem> make_dual_system(HessianFactorization& hessian, const Evaluation& evaluation,
                                               bool uses_all_rows) override;
  Vector find_recession_direction(const RecessionSearch& search) override;
  Vector get_null_point() override;
  Array estimate_null_objective() override;
  Array bound_null_objective() override;
  double get_loss_smoothness() override;
  std::unique_ptr<LossOracle> select_outputs(Index first, Index count, bool is_concurrent) override;
  std::unique_ptr<Relaxation> make_relaxation() override;

  Vector send_request(PartitionRequest request);

 private:
  GlmProblem problem_;
  PartitionedRows rows_;
  Executor& executor_;
  WorkCounter work_;
  Evaluation latest_;
  std::shared_ptr<const HessianSnapshot> last_assembled_;
  Array null_values_;  // at the null point, once it has been evaluated
  Array metric_;       // from the first Hessian
};

// The features of the Hessian that comes with an evaluation: all, or absent for the diagonal.
std::optional<std::vector<Index>> get_hessian_features(PartitionedOracle& oracle);
// One round, without the oracle's cache. The Hessian is in the order of a point.
Evaluation request_evaluation(PartitionedOracle& oracle, const Vector& x, double curvature_floor,
                              std::vector<Vector> infeasible_steps);

}  // namespace fastsgd
