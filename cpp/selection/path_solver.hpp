#pragma once

#include "model/loss_oracle.hpp"
#include "model/target_transform.hpp"
#include "selection/solver_plan.hpp"
#include "solver/run_minimizer.hpp"

namespace fastsgd {

// Runs solver="auto" on one problem, for one alpha after another.
class PathSolver {
 public:
  // If `targets` is not null, the oracle is local and its targets are those values.
  PathSolver(LossOracle& oracle, TargetTransform* targets) : oracle_(oracle), targets_(targets) {}

  // With no start, it begins at the null model. A minimizer that has followed a change of alpha continues
  // instead.
  SolverSummary solve(std::optional<Vector> start, SolverOptions options, std::uint64_t seed,
                      std::optional<Route> forced_route = {});
  // Multiplies alpha by a positive number.
  void rescale_penalty(double ratio);

 private:
  LossOracle& oracle_;
  TargetTransform* targets_;
  std::unique_ptr<Minimizer> minimizer_;  // of the last solve, if that converged
};

}  // namespace fastsgd
