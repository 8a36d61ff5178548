#pragma once

#include "model/glm_evaluator.hpp"
#include "model/relaxation.hpp"

namespace fastsgd {

// The oracle of rows in this process's memory.
class LocalOracle final : public LossOracle {
 public:
  explicit LocalOracle(GlmEvaluator& model) : model_(model) {}
  explicit LocalOracle(std::unique_ptr<GlmEvaluator> model)
      : owned_model_(std::move(model)), model_(*owned_model_) {}

  GlmProblem& problem() override { return model_.problem(); }
  WorkCounter& work_counter() override { return model_.work_counter(); }
  Executor& executor() override { return model_.data().executor(); }
  CostModel get_costs() const override;
  GlmEvaluator* get_local_evaluator() override { return &model_; }
  void evaluate(const Vector& x, const Batch& batch, double curvature_floor, Evaluation& out) override;
  std::unique_ptr<Line> make_line(const Vector& x, const Evaluation& from, const Vector& direction,
                                  const Evaluation& to) override;
  Array compute_values(const Vector& x) override;
  Vector multiply_hessian(const Evaluation& evaluation, double curvature_floor, const Vector& v) override;
  HessianStructure choose_hessian_structure(double max_passes) const override;
  std::unique_ptr<HessianFactorization> make_hessian(HessianStructure structure) override;
  AssembledHessian assemble_hessian(const Evaluation& evaluation, std::span<const Index> features,
                                    const HessianOptions& options) override;
  const Array& get_feature_metric() override { return model_.metric(); }
  std::unique_ptr<DualSystem> make_dual_system(HessianFactorization& hessian, const Evaluation& evaluation,
                                               bool uses_all_rows) override;
  Vector find_recession_direction(const RecessionSearch& search) override;
  Vector get_null_point() override;
  Array estimate_null_objective() override;
  Array bound_null_objective() override;
  double get_loss_smoothness() override;
  std::unique_ptr<LossOracle> select_outputs(Index first, Index count, bool is_concurrent) override;
  std::unique_ptr<Relaxation> make_relaxation() override;

 private:
  struct SerialView {
    explicit SerialView(Dataset& parent) : executor(&parent.executor()), data(parent, executor) {}
    Executor executor;
    Dataset data;
  };

  bool has_dominant_rows();

  std::unique_ptr<SerialView> owned_view_;
  std::unique_ptr<GlmEvaluator> owned_model_;
  GlmEvaluator& model_;
  std::optional<bool> has_dominant_rows_;
};

}  // namespace fastsgd
