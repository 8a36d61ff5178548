#pragma once

#include "certificate/convergence_criterion.hpp"
#include "model/intercept.hpp"
#include "oracle/local_oracle.hpp"
#include "solver/dual/dual_point.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang 2013): SGD whose step is exact, for an
// L2 penalty on every column. This class chooses the rows to visit, and when to bound the gap.
class DualAscent final : public Minimizer {
 public:
  // It requests a fallback once it predicts more than `max_pass_count` passes.
  DualAscent(GlmEvaluator& model, double max_pass_count, std::uint64_t seed);

  std::string name() const override { return "dual_ascent"; }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override { return dual_.get_primal_point(); }
  // In early epochs, w has a good direction but far too large a norm.
  std::vector<Vector> get_fallback_points() const override { return {shrink_toward_null(model_, point())}; }
  Certificate certify(double tol, bool is_final_iteration) override;
  bool rescale_penalty_state(double ratio) override;

 private:
  // Convergence statistics at one alpha. Work is in passes.
  struct ConvergenceState {
    double work = 0;
    double work_at_gap_check = 0;
    double slow_since = kInfinity;
    double shrinking_threshold = kInfinity;  // rows farther than this from a breakpoint become inactive
    double epoch_work = 0;
    double epoch_improvement = kInfinity;
    double contraction = 0;  // of the improvement, from one epoch to the next
    double epoch_gap = kInfinity;
    double estimated_gap = kInfinity;
    double gap_correction_factor = 1;                    // true gap / estimated_gap, at the last gap check
    std::vector<std::pair<double, double>> gap_history;  // work, and log(gap / allowed gap)
  };

  void reset_active_set();
  void shuffle_rows(Index run_length);
  void run_epoch();
  std::vector<Index> select_greedy_rows();
  void run_greedy_passes();
  void check_gap();
  bool is_too_slow(double log_gap);

  GlmEvaluator& model_;
  LocalOracle oracle_{model_};
  ConvergenceCriterion criterion_{oracle_};
  Random random_;
  double max_pass_count_;
  DualPoint dual_;
  ConvergenceState convergence_;
  std::vector<Index> active_;  // ascending
  std::vector<Index> order_;
  std::optional<GapBounds> bounds_;  // of the current point
};

}  // namespace fastsgd
