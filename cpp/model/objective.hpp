#pragma once

#include "base/buffer.hpp"
#include "data/batch.hpp"
#include "linalg/line_search.hpp"

namespace fastsgd {

// A linear model's predictors on a batch, indexed by position in the batch: output k starts at k *
// stride.
struct LinearPredictors {
  void resize(Index row_count, Index output_count) {
    stride = round_up(row_count, 8);
    values.resize(stride * output_count);
  }
  double* at(Index position) { return values.data() + position; }
  const double* at(Index position) const { return values.data() + position; }

  Buffer<double> values;
  Index stride = 0;
};

// The rows that a CallbackObjective evaluates in one call.
struct Chunk {
  bool operator==(const Chunk&) const = default;
  Index size;
  std::uint64_t seed;
};

// The Hessian that partitions send with a gradient, which saves a communication round.
struct HessianSnapshot {
  Vector x;
  double curvature_floor;     // see Loss
  double gap_overestimation;  // see HessianFactorization
  ColMajorMatrix matrix;      // or its diagonal, as one column
};

// The objective on one batch at one point.
struct Evaluation {
  // Merges in the evaluation of additional rows. `merged_batch` lists the old rows and then the new.
  void merge(const Evaluation& added, const Batch& merged_batch);

  Batch batch;
  double value = kNaN;
  Array values;                 // of each independent problem; they sum to `value`
  Vector gradient;              // of all but the L1 penalty
  double variance = 0;          // of one row's gradient: sum |g_i - g|^2 / (m - 1)
  LinearPredictors predictors;  // kept by linear models, so that line searches read no features
  std::vector<Chunk> chunks;    // kept by CallbackObjective, which estimates `variance` from them
  std::shared_ptr<const HessianSnapshot> hessian;  // kept by PartitionedOracle
};

// The objective on one batch along a ray. It accepts several step sizes at once, for objectives with
// a high overhead per call.
class Line {
 public:
  virtual ~Line() = default;
  // Sets the value and the directional derivative at each point's step.
  virtual void evaluate(std::span<LinePoint> points) = 0;

  LinePoint operator()(double step) {
    LinePoint point{step, 0, 0};
    evaluate({&point, 1});
    return point;
  }
};

// The smoothness L_i of each row's term.
struct RowSmoothness {
  Array values;
  double max;
  double mean;
};

// Counts the rows evaluated so far, including line search trials.
class WorkCounter {
 public:
  double get_row_count() const { return row_count_; }
  void add_rows(double row_count) { row_count_ += row_count; }

 private:
  double row_count_ = 0;
};

// The interface that run_minimizer requires of an objective.
class MonitoredObjective {
 public:
  virtual ~MonitoredObjective() = default;
  virtual Index get_epoch_row_count() const = 0;
  // F on all rows.
  virtual double compute_value(const Vector& x) = 0;
  virtual WorkCounter& work_counter() = 0;
};

// A mean of losses over rows plus a penalty: the interface that the stochastic solvers use.
class Objective : public MonitoredObjective {
 public:
  virtual Index dimension() const = 0;
  static constexpr Index kInfiniteRowCount = Index{1} << 60;
  virtual Index rows() const = 0;
  bool is_infinite() const { return rows() == kInfiniteRowCount; }
  Index get_epoch_row_count() const override { return rows(); }
  // Whether the same rows define a different function on each draw, as under dropout.
  virtual bool is_random() const { return false; }
  // The variance can have an extra cost, so a component must request it before use.
  virtual void request_variance() {}

  virtual void evaluate(const Vector& x, const Batch& batch, Evaluation& out) = 0;
  // Evaluates the same function as `reference` (same rows and seeds) at `x`.
  virtual void evaluate_again(const Vector& x, const Evaluation& reference, Evaluation& out) {
    evaluate(x, reference.batch, out);
  }
  // Adds `added_rows` to an evaluation at `x`, so that it covers `merged_batch`. If `added_rows` is
  // the full dataset, the evaluation is replaced.
  virtual void extend(const Vector& x, const Batch& added_rows, const Batch& merged_batch,
                      Evaluation& evaluation);
  // The line keeps references to its arguments.
  virtual std::unique_ptr<Line> make_line(const Vector& x, const Evaluation& evaluation,
                                          const Vector& direction) = 0;

  virtual bool is_nonsmooth() const { return false; }  // in the loss
  virtual bool has_l1() const { return false; }
  // Applies the L1 penalty's proximal map.
  virtual void apply_prox(Vector& /*x*/, double /*step*/) const {}
  virtual Vector compute_min_norm_subgradient(const Vector& /*x*/, const Vector& gradient) const {
    return gradient;
  }

  // The smoothness constant L, to a relative accuracy of about 0.01.
  virtual double get_smoothness() = 0;
  virtual const RowSmoothness& get_row_smoothness() = 0;
  // The strong convexity constant mu that the L2 penalty gives the penalized features, or 0.
  virtual double get_penalty_convexity() const = 0;

  // The number of trailing, unpenalized coordinates of a point, and the smoothness of one row's loss in each.
  virtual Index intercept_count() const { return 0; }
  virtual double get_intercept_smoothness() const { return 0; }
};

}  // namespace fastsgd
