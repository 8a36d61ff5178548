#pragma once

#include "certificate/convergence_criterion.hpp"
#include "linalg/cholesky.hpp"
#include "model/intercept.hpp"
#include "oracle/local_oracle.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// For far more columns than rows, under an L2 penalty. The optimal coefficients are a linear combination of
// rows, so X can be replaced by the n x n Cholesky factor L of X X' / l2, and another minimizer run on that.
// Unpenalized columns are kept unchanged, as are the few largest, whose products would dominate the others.
//
// The factor's ridge only adds features, so a lower bound of the reduced problem holds for the original one.
class RowSpace final : public Minimizer {
 public:
  RowSpace(GlmEvaluator& model, MinimizerFactory make_minimizer);

  // Roughly, in passes over X; infinite where it does not apply.
  static double estimate_pass_count(const GlmEvaluator& model);

  std::string name() const override {
    return (minimizer_ ? minimizer_->name() : "auto") + " in the row space";
  }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override;
  Certificate certify(double tol, bool is_final_iteration) override;
  bool rescale_penalty_state(double ratio) override;

 private:
  void choose_kept_columns();
  void initialize();
  void drop_dependent_features(Eigen::Ref<RowMajorMatrix> features) const;
  // X' weights, for each column of `weights`.
  RowMajorMatrix combine_rows(const ColMajorMatrix& weights) const;

  GlmEvaluator& model_;
  MinimizerFactory make_minimizer_;
  LocalOracle oracle_{model_};
  ConvergenceCriterion criterion_{oracle_};
  std::vector<Index> kept_columns_;
  Array metric_;  // 1 / l2 for the columns that enter the factor, and 0 for the others
  Cholesky cholesky_;
  RowMajorMatrix features_;
  std::optional<Dataset> data_;
  std::unique_ptr<GlmEvaluator> reduced_;
  std::optional<LocalOracle> reduced_oracle_;
  std::unique_ptr<Minimizer> minimizer_;  // created in the first step, which the timeout covers
  int failed_certificate_count_ = 0;
  mutable Vector x_;  // computed lazily; empty until then
};

}  // namespace fastsgd
