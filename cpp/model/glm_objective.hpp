#pragma once

#include "model/predictor_line.hpp"
#include "model/smoothness.hpp"

namespace fastsgd {

// Presents a linear model to the stochastic solvers.
class GlmObjective final : public Objective {
 public:
  explicit GlmObjective(GlmEvaluator& model) : model_(model) {}

  GlmEvaluator& model() { return model_; }
  Index dimension() const override { return model_.layout().dimension(); }
  Index rows() const override { return model_.rows(); }
  WorkCounter& work_counter() override { return model_.work_counter(); }

  void evaluate(const Vector& x, const Batch& batch, Evaluation& out) override {
    model_.evaluate(x, batch, out);
  }
  std::unique_ptr<Line> make_line(const Vector& x, const Evaluation& evaluation,
                                  const Vector& direction) override {
    return make_predictor_line(model_, x, evaluation, direction);
  }
  double compute_value(const Vector& x) override { return model_.compute_values(x).sum(); }

  bool is_nonsmooth() const override { return model_.loss().traits().is_nonsmooth; }
  bool has_l1() const override { return model_.penalty().has_proximal_term(); }
  void apply_prox(Vector& x, double step) const override {
    model_.penalty().proximal().apply_prox(x, step, {});
  }
  Vector compute_min_norm_subgradient(const Vector& x, const Vector& gradient) const override {
    return model_.penalty().compute_min_norm_subgradient(x, gradient);
  }

  double get_smoothness() override {
    return smoothness_ ? *smoothness_ : smoothness_.emplace(compute_smoothness(model_, 3e-3));
  }
  const RowSmoothness& get_row_smoothness() override {
    return row_smoothness_ ? *row_smoothness_ : row_smoothness_.emplace(compute_row_smoothness(model_));
  }
  double get_penalty_convexity() const override {
    const Array& l2 = model_.penalty().quadratic().strengths();
    return (l2 > 0).select(l2, l2.maxCoeff()).minCoeff();
  }
  Index intercept_count() const override { return model_.layout().output_count; }
  double get_intercept_smoothness() const override { return compute_loss_smoothness(model_); }

 private:
  GlmEvaluator& model_;
  std::optional<double> smoothness_;
  std::optional<RowSmoothness> row_smoothness_;
};

}  // namespace fastsgd
