#pragma once

#include "certificate/convergence_criterion.hpp"
#include "model/relaxation.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

class StallDetector {
 public:
  explicit StallDetector(double max_epochs, double row_count) : max_rows_(max_epochs * row_count) {}
  // Call it after each step. A second request for a certificate means that the first was rejected.
  bool has_stalled(const IterationRequest& request, const IterationSummary& summary) {
    rows_drawn_ += summary.rows_drawn;
    request_count_ += summary.requests_certificate;
    return !summary.failure.empty() || request_count_ > kMaxRequests || rows_drawn_ > max_rows_ ||
           (request.tol == 0 && summary.at_round_off);
  }

 private:
  static constexpr int kMaxRequests = 4;
  double max_rows_;
  double rows_drawn_ = 0;
  int request_count_ = 0;
};

// Solves a sequence of relaxations of one independent problem, whose outlier rows are added with increasing
// strength. Each gives a lower bound on F*, and each solution a value of the true F.
class OutlierRelaxation final : public Minimizer {
 public:
  // `make_minimizer` is called for each relaxation.
  OutlierRelaxation(LossOracle& oracle, Vector start, MinimizerFactory make_minimizer);

  std::string name() const override { return "outlier_relaxation"; }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override { return best_; }
  std::vector<Vector> get_fallback_points() const override;
  Certificate certify(double tol, bool is_final_iteration) override;

 private:
  // Returns whether another stage follows.
  bool finish_stage(const Certificate& relaxed, double tol, bool is_stalled);

  LossOracle& oracle_;
  ConvergenceCriterion criterion_;
  MinimizerFactory make_minimizer_;
  std::unique_ptr<Relaxation> relaxation_;
  double row_count_;
  Vector best_;
  double best_value_;
  double lower_bound_ = 0;
  Vector recession_direction_;

  int stage_count_ = 0;
  std::optional<Vector> start_;  // of the next stage; absent for the null model
  std::unique_ptr<Minimizer> minimizer_;
  std::optional<StallDetector> stall_detector_;
};

}  // namespace fastsgd
