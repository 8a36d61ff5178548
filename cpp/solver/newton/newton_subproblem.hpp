#pragma once

#include "base/random.hpp"
#include "certificate/certifier.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// A problem is small if an exact Newton step costs fewer cycles: about half a millisecond. It is then solved
// to round-off.
inline constexpr double kSmallProblemCycles = 2e6;
// A decrement below this fraction of F is round-off.
inline constexpr double kDecrementRoundOff = 1e-20;

// What NewtonMinimizer shares with its subproblem.
struct NewtonState {
  NewtonState(LossOracle& oracle, Vector start, std::uint64_t seed)
      : oracle(oracle),
        problem(oracle.problem()),
        layout(problem.layout()),
        costs(oracle.get_costs()),
        certifier(oracle),
        random(seed),
        x(std::move(start)) {}

  double get_batch_fraction() const { return static_cast<double>(current.batch.size()) / costs.row_count; }
  // The ridge that stands in for the rows outside the batch, so that a small batch cannot be separated.
  double get_damping() const {
    return 5 * (1.0 / current.batch.size() - 1.0 / costs.row_count) * costs.row_count /
           costs.effective_row_count;
  }
  double estimate_scale(double tol) { return certifier.criterion().estimate_scale(current.values, tol); }
  Certificate certify(HessianFactorization* hessian, double tol, bool allows_expensive_bounds) {
    return certifier.certify({x, current, direction, hessian, tol, allows_expensive_bounds});
  }
  void reset_counters() { step_count = stalled_step_count = 0; }

  LossOracle& oracle;
  const GlmProblem& problem;
  const ParameterLayout& layout;
  const CostModel costs;
  Certifier certifier;
  Random random;
  bool is_small_problem = false;

  Vector x;
  Evaluation current;
  Evaluation trial;  // after a step, the previous evaluation
  Vector direction;
  double decrement = kInfinity;  // minus the directional derivative: twice the predicted decrease
  double curvature_floor = 1;    // see Loss

  // Since the batch or the objective last changed.
  int step_count = 0;
  int stalled_step_count = 0;  // in a row, that decreased F by no more than round-off
};

// How the proximal penalty changes over a direction. The subproblem may have multiplied it by
// `continuation_factor`.
struct PenaltyChange {
  double value = 0;
  double continuation_factor = 1;
};

struct StepOutcome {
  double step_size;
  double previous_value;
  double contraction = kNaN;  // the ratio of successive decrements
  bool is_stalled = false;
};

// Computes Newton directions from a quadratic model, and decides when that model is rebuilt.
class NewtonSubproblem {
 public:
  virtual ~NewtonSubproblem() = default;

  virtual std::string name() const = 0;
  virtual bool supports_partial_batch() const { return true; }
  virtual bool should_grow_batch() const = 0;
  // The state has been evaluated on a new batch. An intermediate one is neither the first nor full.
  virtual void start_batch(bool is_intermediate) = 0;
  // Adds `change` to each feature's L2 strength. The state's evaluation already has it.
  virtual void update_ridge(const Array& change) = 0;
  // Whether the certificate is expected to pass on a batch that has just become full, with no step on it.
  virtual bool expects_certificate(double /*tol*/) { return false; }

  // Sets the state's direction and decrement.
  virtual PenaltyChange compute_direction(double tol, bool is_new_batch) = 0;
  // Updates the model, and returns the contraction.
  virtual double observe_step(const StepOutcome& outcome) = 0;
  // Whether the last step was on the true penalty.
  virtual bool is_continuation_finished() const { return true; }

  // After a step on the full problem, sets at_round_off and requests_certificate.
  virtual void assess_convergence(const StepOutcome& outcome, double tol, IterationSummary& summary) = 0;
  // May change to a more reliable way of computing directions. Returns whether more steps are worth trying,
  // after `stalled_step_count` steps that stalled.
  virtual bool try_recover_from_stall(const StepOutcome& outcome, int stalled_step_count) = 0;
  virtual Certificate certify(double tol, bool is_final_iteration) = 0;
};

}  // namespace fastsgd
