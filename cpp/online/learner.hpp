// A learner fits one output in a single pass over the rows. Its state is a zero-initialized flat array of
// doubles that the caller owns, with the same layout under every instruction set.
#pragma once

#include "base/buffer.hpp"
#include "base/simd.hpp"
#include "loss/loss.hpp"

namespace fastsgd {

// In doubles. Each output's vectors start on a cache line, so that no load straddles two.
inline constexpr Index kCacheLineSize = 8;

struct StreamOptions {
  std::string learning_rate;  // "auto", or a learning rate of scikit-learn
  Index column_count;
  std::optional<double> alpha;  // if absent, the default penalty: see default_penalty.hpp
  bool is_penalized;            // without a penalty, alpha still sets the "optimal" steps
  double l1_ratio;
  bool fit_intercept;
  bool is_dense;  // the rows are short enough to be centered
  double eta0;
  double power_t;
  double average_from;       // the first step that is averaged, or 0
  bool single_precision;     // of the coefficients that are read
  bool has_default_epsilon;  // epsilon is 0.1 * the targets' scale, instead of the loss's own
  bool is_classification = false;
  bool is_huber = false;

  // The intercept must be computed from the rounded coefficients, or columns with large means would shift the
  // linear predictors.
  double round_coefficient(double w) const { return single_precision ? static_cast<float>(w) : w; }
  double l1() const { return is_penalized * alpha.value_or(0) * l1_ratio; }
  double l2() const { return is_penalized * alpha.value_or(0) * (1 - l1_ratio); }
  bool has_default_penalty() const { return is_penalized && !alpha; }
};

// The targets of a chunk.
struct ChunkTargets {
  // Calls visit(target, weight) for each row of positive weight.
  template <class Visit>
  void for_each(Visit&& visit) const {
    const double uniform_weight = total_weight / row_count;
    for (size_t i = 0; i < targets.size(); ++i) {
      const double weight = weights ? weights[i] : uniform_weight;
      if (weight > 0) visit(targets[i], weight);
    }
  }

  std::span<const double> targets;
  const double* weights;  // null where all are equal
  Index row_count;        // of positive weight
  double total_weight;
};

// The best constant model of one output, from the targets so far. It is all zeros under an explicit alpha.
struct NullModel {
  double curvature;       // the mean second derivative of the loss
  double predictor_unit;  // the targets' scale for a translation-invariant loss, otherwise 1
  double mean_target;
};

// A row of positive weight.
struct Example {
  // Sums visit(entry index, column, value). The calls must not depend on each other.
  template <class Visit>
  double sum(Visit&& visit) const {
    double total = 0;
    const double* const x = values;
    if (const std::int32_t* const index = columns) {
#pragma omp simd reduction(+ : total)
      for (Index e = 0; e < size; ++e) total += visit(e, Index{index[e]}, x[e]);
    } else {
#pragma omp simd reduction(+ : total)
      for (Index e = 0; e < size; ++e) total += visit(e, e, x[e]);
    }
    return total;
  }
  template <class Visit>
  void for_each(Visit&& visit) const {
    sum([&](Index e, Index j, double x) { return visit(e, j, x), 0.0; });
  }
  // Writes `count` columns minus their centers. Columns beyond the row's end are 0, and a dense row is
  // padded.
  void write_centered(const double* centers, Index count, double* out) const {
    Index j = 0;
    for (; !columns && j < size && j + simd::kLanes <= count; j += simd::kLanes)
      simd::store(out + j, simd::load(values + j) - simd::load(centers + j));
    for (; !columns && j < size; ++j) out[j] = values[j] - centers[j];
    for (; j + simd::kLanes <= count; j += simd::kLanes) simd::store(out + j, -simd::load(centers + j));
    for (; j < count; ++j) out[j] = -centers[j];
    for (Index e = 0; columns && e < size; ++e) out[columns[e]] += values[e];
  }

  const double* values;
  const std::int32_t* columns;  // null for a dense row
  Index size;
  double target;
  double weight;
  double mean_weight;  // of the stream, to the end of this chunk
  double offset;
  std::span<const std::int32_t> next_columns;  // of the next sparse row, for prefetching
};

// The model that a stream continues from, and the count and total weight of its training rows.
struct WarmStartState {
  const double* coefficients;
  double intercept;
  double row_count;
  double weight;
  // Null, or the mean curvature of the loss, then the mean of each column, then the variances.
  const double* curvature_summary;
};

// Data that is private to one learner for the duration of a chunk.
struct Workspace {
  double* scratch;  // capacity: 3 * the row's entries, or 3 * (column_count + 8) if `options.is_dense`
  Buffer<double> pending_rows;  // rows that are not yet fully added to the state
  Index pending_row_count = 0;
  NullModel null_model{};
  bool is_sorted = false;  // by target, so that a change in the rows is not drift
};

class Learner {
 public:
  Learner(const StreamOptions& options, const Loss& loss) : options_(options), loss_(loss) {}
  virtual ~Learner() = default;

  virtual std::string name() const = 0;
  virtual Index state_size() const = 0;
  // Sets the coefficients from `warm_start`. A trained state keeps its curvature estimates.
  virtual void apply_warm_start(double* state, const WarmStartState& warm_start) const = 0;
  virtual void begin_chunk(double* /*state*/, const Workspace&) const {}
  // Takes one step on `row`. Returns the row's loss before the step.
  virtual double update(double* state, const Example& row, Workspace& workspace) const = 0;
  // Ends a chunk.
  virtual void flush_workspace(double* /*state*/, Workspace&) const {}
  // Writes the coefficients of `columns`, or of all columns if that span is null. Returns the intercept.
  virtual double read_coefficients(const double* state, std::span<const Index> columns,
                                   double* out) const = 0;
  // Called when the score has stalled. Returns whether the learning rate was reduced.
  virtual bool reduce_learning_rate(double*) const { return false; }

 protected:
  template <class Coefficient>
  void write_coefficients(std::span<const Index> columns, double* out, Coefficient&& coefficient) const {
    for (Index j = 0; !columns.data() && j < options_.column_count; ++j) out[j] = coefficient(j);
    for (const Index j : columns) *out++ = coefficient(j);
  }

  const StreamOptions& options_;
  const Loss& loss_;
};

// The maximum column count for which a full Hessian is stored.
inline constexpr Index kMaxQuadraticColumns = 200;

std::unique_ptr<Learner> make_quadratic_learner(const StreamOptions& options, const Loss& loss);
std::unique_ptr<Learner> make_diagonal_learner(const StreamOptions& options, const Loss& loss);
std::unique_ptr<Learner> make_scheduled_learner(const StreamOptions& options, const Loss& loss);

}  // namespace fastsgd
