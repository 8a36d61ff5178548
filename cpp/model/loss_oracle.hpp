#pragma once

#include "model/dual_system.hpp"
#include "model/glm_problem.hpp"
#include "model/hessian_factorization.hpp"

namespace fastsgd {

class GlmEvaluator;
class Relaxation;

// What the solvers' policies know about the rows and the cost of reading them.
struct CostModel {
  double get_pass_cycles() const { return row_count * cycles_per_row; }

  Index row_count;
  double effective_row_count;  // see RowWeights
  double cycles_per_row;       // of an evaluation
  double entries_per_row;
  bool is_sparse;
  // Whether each call takes a round trip that outweighs its arithmetic. Then every batch is full, and each
  // evaluation brings its Hessian.
  bool is_latency_bound;
  Index max_matrix_size;  // the side of the largest Hessian that assemble_hessian should build
};

// The Hessian on some features and the intercept, one output after another.
struct AssembledHessian {
  ColMajorMatrix matrix;
  double cycles;  // that it took
};

// Where to look for a direction along which F decreases indefinitely.
struct RecessionSearch {
  const Vector& x;
  const Evaluation& evaluation;
  const Vector& last_step;  // may be empty
  std::optional<HessianStructure> structure;
  double saturated_curvature;  // only rows below it may move; if it is infinite, x itself is tested
  bool has_gap_closed;
};

// Everything that Newton's method and the certificate compute from the rows. Each result is a sum over rows,
// so they may be in memory (LocalOracle) or on a cluster (PartitionedOracle).
class LossOracle : public MonitoredObjective {
 public:
  virtual GlmProblem& problem() = 0;
  virtual Executor& executor() = 0;
  virtual CostModel get_costs() const = 0;
  // Null unless the rows are in this process. It serves the methods that keep state for each row.
  virtual GlmEvaluator* get_local_evaluator() = 0;

  // An oracle that computes the Hessian together with the gradient uses this `curvature_floor`; see Loss.
  virtual void evaluate(const Vector& x, const Batch& batch, double curvature_floor, Evaluation& out) = 0;
  // The smooth objective from x to x + direction, whose evaluations on one batch are `from` and `to`.
  virtual std::unique_ptr<Line> make_line(const Vector& x, const Evaluation& from, const Vector& direction,
                                          const Evaluation& to) = 0;
  // F of each independent problem.
  virtual Array compute_values(const Vector& x) = 0;

  virtual Vector multiply_hessian(const Evaluation& evaluation, double curvature_floor, const Vector& v) = 0;
  // The fullest structure whose factorization costs at most about `max_passes` passes over the rows.
  virtual HessianStructure choose_hessian_structure(double max_passes) const = 0;
  // Null if a Schur complement is requested and the rows allow none.
  virtual std::unique_ptr<HessianFactorization> make_hessian(HessianStructure structure) = 0;
  // `features` are ascending.
  virtual AssembledHessian assemble_hessian(const Evaluation& evaluation, std::span<const Index> features,
                                            const HessianOptions& options) = 0;
  // For each row of a point, about the inverse of its diagonal in the Hessian, up to one factor.
  virtual const Array& get_feature_metric() = 0;

  // `hessian` is from make_hessian, and was built on all rows near the point of `evaluation`, which is the
  // latest evaluation. With `uses_all_rows`, it only preconditions conjugate gradients.
  virtual std::unique_ptr<DualSystem> make_dual_system(HessianFactorization& hessian,
                                                       const Evaluation& evaluation, bool uses_all_rows) = 0;
  // Returns a verified direction, or an empty vector.
  virtual Vector find_recession_direction(const RecessionSearch& search) = 0;

  // Zero coefficients, and about the best intercept.
  virtual Vector get_null_point() = 0;
  // F0 of each independent problem: a cheap estimate, and a lower bound.
  virtual Array estimate_null_objective() = 0;
  virtual Array bound_null_objective() = 0;
  // The largest curvature of one row's loss, or where it has no bound, a typical value.
  virtual double get_loss_smoothness() = 0;

  // Consecutive classes, each against the rest. If `is_concurrent`, the result uses one thread and may run
  // beside others. Partitions support neither that nor several classes.
  virtual std::unique_ptr<LossOracle> select_outputs(Index first, Index count, bool is_concurrent) = 0;
  // Null unless X has outliers that can stall Newton's method.
  virtual std::unique_ptr<Relaxation> make_relaxation() = 0;

 private:
  Index get_epoch_row_count() const final { return get_costs().row_count; }
  double compute_value(const Vector& x) final { return compute_values(x).sum(); }
};

}  // namespace fastsgd
