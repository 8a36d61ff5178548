#pragma once

#include "data/packed_columns.hpp"
#include "linalg/lbfgs_memory.hpp"
#include "model/glm_evaluator.hpp"

namespace fastsgd {

// A gradient above this fraction of the L1 strength may exceed that strength during the step.
inline constexpr double kNearViolationFraction = 0.7;

// The subproblem of proximal Newton on a working set too large for a dense Hessian. It keeps the packed
// columns and the L-BFGS memory from one step to the next.
class ColumnLasso {
 public:
  explicit ColumnLasso(GlmEvaluator& model) : model_(model), packed_(model.data()) {}

  struct Subproblem {
    const Vector& x;
    const Evaluation& evaluation;
    std::span<const Index> columns;  // ascending
    double continuation_factor;      // multiplies the L1 penalty
    double curvature_floor;
    double relative_decrement;  // the last decrement divided by F
    bool uses_true_loss;        // instead of its quadratic model
    double accuracy;            // of that model's solution, as a fraction of the initial squared subgradient
    double allowed_gap;
  };
  // Moves `target` from x to the solution. Returns whether the duality gap should now be small enough.
  bool solve(const Subproblem& subproblem, Vector& target);

 private:
  std::vector<Index> choose_coordinates(const Subproblem& subproblem);
  std::vector<Index> select_candidate_features(const Subproblem& subproblem, Index count) const;
  Array compute_tolerances(const Subproblem& subproblem) const;
  void remap_memory(const Subproblem& subproblem, std::vector<Index> indices);

  GlmEvaluator& model_;
  PackedColumns packed_;
  std::vector<Index> indices_;  // of the last subproblem's coordinates in the parameter vector
  LbfgsMemory memory_{40};
};

}  // namespace fastsgd
