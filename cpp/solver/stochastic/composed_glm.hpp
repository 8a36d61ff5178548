#pragma once

#include "certificate/convergence_criterion.hpp"

#include "solver/stochastic/composed.hpp"
#include "solver/stochastic/row_kernel.hpp"

namespace fastsgd {

// A composed minimizer for a linear model. Single-row batches use RowKernel, and `converged` implies the
// convergence guarantee.
class ComposedGlm final : public ComposedMinimizer {
 public:
  // Lower bounds on F*, within a relative `tol`, from another solver.
  struct Minimum {
    Array lower_bounds;
    Vector recession_direction;  // see Certificate
  };
  using FindMinimum = std::function<Minimum(double tol)>;
  // `objective` and `oracle` describe the same problem.
  ComposedGlm(Objective& objective, LossOracle& oracle, Vector start, const Composition& composition,
              FindMinimum find_minimum, std::uint64_t seed);

  Certificate certify(double tol, bool is_final_iteration) override;
  bool has_diverged(double value) override;

 private:
  IterationSummary take_step(const IterationRequest& request) override;
  double evaluate_epoch(double mean_objective, double tol, IterationSummary& summary) override;
  const Array& get_values();

  LossOracle& oracle_;
  ConvergenceCriterion criterion_;
  FindMinimum find_minimum_;
  Vector start_;
  std::unique_ptr<RowKernel> kernel_;
  double initial_gradient_norm_ = kNaN;
  Array values_;  // F at point() on all rows; empty until computed
  std::optional<Minimum> minimum_;
};

}  // namespace fastsgd
