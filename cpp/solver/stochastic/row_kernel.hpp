#pragma once

#include "model/glm_evaluator.hpp"
#include "solver/stochastic/components.hpp"

namespace fastsgd {

// Single-row SGD with a step size schedule, over many rows per call. A sparse row costs O(its entries).
class RowKernel {
 public:
  virtual ~RowKernel() = default;
  // Takes one step for each row, and adds each iterate to `sum` unless that is null. Returns the mean of the
  // rows' losses, each taken before its step.
  virtual double run(State& state, StepRule& rule, const Batch& rows, Vector* iterate_sum) = 0;
};

std::unique_ptr<RowKernel> make_row_kernel(GlmEvaluator& model, bool accumulates_sum);

}  // namespace fastsgd
