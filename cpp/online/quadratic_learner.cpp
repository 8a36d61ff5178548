// Follow the Approximate Leader (Hazan, Agarwal and Kale 2007), on batches that grow with the stream. Each
// row contributes a quadratic surrogate of its loss, and the model minimizes their sum plus the penalty. It
// is invariant to the columns' units, means and correlations.
#include "base/random.hpp"
#include "data/formats/dense.hpp"
#include "linalg/cholesky.hpp"
#include "online/default_penalty.hpp"
#include "online/derivative_variance.hpp"
#include "solver/subproblem/lasso.hpp"

namespace fastsgd {
namespace {

using simd::kLanes;
using simd::Pack;

constexpr double kBatchFraction = 0.125;  // of the rows so far
constexpr double kDampingRowsPerColumn = 0.25;
constexpr double kMaxPredictorChange = 4;      // caused by the predictor's own row
constexpr double kMinRelativeCurvature = 0.1;  // relative to |derivative|
constexpr double kMaxExplicitChange = 0.05;  // of a scaled predictor; a larger change takes an implicit step
constexpr int kMaxPendingRows = 8;
constexpr double kMinKeptRowCount = 16;
constexpr double kMaxLogRatio = 10;  // of a row's predicted mean to that at the center; more risks overflow
// Testing every row for drift costs 10% of the run time, so a long stream skips rows between blocks until the
// test has a candidate.
constexpr double kFullyTestedRowCount = 4096;
constexpr double kUntestedRowCount = 192;
// The window of the recent gradient, or one batch if that is longer.
constexpr double kMinProbeRowCount = 256;

class QuadraticLearner final : public Learner {
 public:
  using Learner::Learner;

  std::string name() const override { return "streaming_newton"; }
  Index state_size() const override {
    return kHeaderSize + stride() * (kVectorCount + parameter_count()) +
           (options_.has_default_penalty() ? ColumnScales::get_state_size(options_.column_count) : 0);
  }

  void apply_warm_start(double* state, const WarmStartState& warm_start) const override {
    View view = make_view(state);
    const Index d = options_.column_count;
    RowStatistics& statistics = view.header.statistics;
    view.header.has_warm_start = 1;
    view.header.batch_start_row = statistics.row_count;
    view.center[d] = -1;
    if (warm_start.curvature_summary) {  // with correlated columns, a diagonal errs toward too much curvature
      statistics = {0, warm_start.weight, warm_start.row_count, 0};
      view.header.undiscounted_weight = warm_start.weight;
      view.hessian.diagonal().head(d) = Eigen::Map<const Vector>(warm_start.curvature_summary + 1 + d, d);
      view.hessian(d, d) = 1;
      view.hessian *= warm_start.weight * warm_start.curvature_summary[0];
      view.center.head(d) = Eigen::Map<const Vector>(warm_start.curvature_summary + 1, d);
      update_metric(view);
    }
    auto w = view.expansion_point.head(d);
    w = Eigen::Map<const Vector>(warm_start.coefficients, d);
    view.expansion_point[d] = warm_start.intercept + w.dot(view.center.head(d));
    // At a minimum, the loss's gradient cancels the penalty's.
    view.gradient << -statistics.weight * (options_.l2() * w + options_.l1() * w.cwiseSign()), 0;
    // The default penalty is unknown until rows arrive, so minimize_surrogate() cancels its gradient.
    view.warm_start_point = view.expansion_point;
    view.header.warm_start_fraction = 1;
    reset_drift_test(view);
  }

  void begin_chunk(double* state, const Workspace& workspace) const override {
    make_view(state).header.null_model = workspace.null_model;
  }

  double update(double* state, const Example& row, Workspace& workspace) const override {
    double* const scratch = workspace.scratch;
    View view = make_view(state);
    RowStatistics& statistics = view.header.statistics;
    const Index d = options_.column_count;
    view.header.undiscounted_weight += row.weight;
    if (statistics.weight == 0) initialize_from_first_row(view, row);
    auto [product, unit_leverage] = center_and_multiply(view, row, scratch);
    // A coefficient that was learned from far smaller entries would overflow the link. This row raises its
    // column's scale, and so its default penalty.
    if (guards_log_link_ && std::abs(product - view.expansion_point[d]) > kMaxLogRatio &&
        row.weight * unit_leverage * workspace.null_model.curvature > 1) {
      add_to_scales(view, row, row.weight);
      flush_workspace(state, workspace);
      finish_batch(view);
      std::tie(product, unit_leverage) = center_and_multiply(view, row, scratch);
    }
    const DenseRow x{scratch, stride()};
    const double z = product + row.offset, scale = statistics.add_row(loss_, row, z);
    auto [value, derivative] = loss_.evaluate_row(row.target, z);

    // A high-leverage row will change its own linear predictor, so its surrogate is expanded at the predictor
    // after that change.
    const double leverage = row.weight * unit_leverage;
    const double scaled_predictor_change = derivative != 0 ? leverage * std::abs(derivative) / scale : 0;
    double expansion_predictor = z;
    if (scaled_predictor_change > kMaxExplicitChange && !loss_.traits().is_quadratic) {
      const double derivative_unit = !options_.is_classification && workspace.null_model.curvature > 0
                                         ? workspace.null_model.curvature
                                         : 1;
      const double max_prox_step_size =
          kMaxPredictorChange * scale /
          (loss_.traits().is_translation_invariant ? std::abs(derivative)
                                                   : std::min(std::abs(derivative), derivative_unit));
      const ImplicitStep step =
          solve_implicit_step(options_, loss_, row.target, z, std::min(leverage, max_prox_step_size));
      expansion_predictor = step.predictor;
      derivative = step.derivative;
    }
    // Rows are sampled into the Hessian by leverage (Cohen, Musco and Pachocki 2016), so a late row costs
    // O(d).
    const double mean_curvature = view.hessian(d, d) / statistics.weight;
    const double sampling_probability =
        oversampling_ * std::max(scaled_predictor_change, leverage * mean_curvature);
    if (!(sampling_probability < 1) || expansion_predictor != z || mean_curvature == 0) {
      const double surrogate_curvature =
          compute_surrogate_curvature(row.target, expansion_predictor, derivative, scale);
      add_outer_product(state, workspace, row.weight * surrogate_curvature);
      add_to_scales(view, row, row.weight);
      derivative += surrogate_curvature * (z - expansion_predictor);
    } else if (random_uniform(0, static_cast<std::uint64_t>(statistics.row_count)) < sampling_probability) {
      add_outer_product(state, workspace,
                        row.weight *
                            compute_surrogate_curvature(row.target, expansion_predictor, derivative, scale) /
                            sampling_probability);
      add_to_scales(view, row, row.weight / sampling_probability);
    }
    if (derivative != 0) x.add_to(view.gradient.data(), row.weight * derivative);
    if (statistics.row_count >= view.header.next_tested_row &&
        add_to_drift_test(view.header, row, derivative, x.dot(view.probe.data())))
      finish_block(state, workspace);
    if (statistics.row_count - view.header.batch_start_row >=
        std::max(kBatchFraction * statistics.row_count, parameter_count() / 8.0)) {
      flush_workspace(state, workspace);
      finish_batch(view);
    }
    return value;
  }

  // Each entry accumulates the rows in order, so the result is bitwise independent of the pending row count.
  void flush_workspace(double* state, Workspace& workspace) const override {
    if (workspace.pending_row_count == 0) return;
    const Index p = stride(), d = options_.column_count;
    double* const hessian = make_view(state).hessian.data();
    const double* const rows = workspace.pending_rows.data();
    simd::dispatch_constant<kMaxPendingRows>(std::exchange(workspace.pending_row_count, 0), [=](auto count) {
      for (Index i = 0; i < p; i += kLanes) {
        Pack x[count()];
        for (int r = 0; r < count; ++r) x[r] = simd::load(rows + 2 * r * p + i);
        for (Index j = 0; j < std::min(i + kLanes, d); ++j) {
          Pack sum = simd::load(hessian + j * p + i);
          for (int r = 0; r < count; ++r) sum += rows[(2 * r + 1) * p + j] * x[r];
          simd::store(hessian + j * p + i, sum);
        }
      }
    });
  }

  double read_coefficients(const double* state, std::span<const Index> columns, double* out) const override {
    const View view = make_view(const_cast<double*>(state));
    Vector w = view.header.statistics.row_count > view.header.batch_start_row ? minimize_surrogate(view)
                                                                              : Vector(view.expansion_point);
    for (double& coefficient : w.head(options_.column_count))
      coefficient = options_.round_coefficient(coefficient);
    write_coefficients(columns, out, [&](Index j) { return w[j]; });
    return -w.dot(view.center);
  }

 private:
  struct Header {
    RowStatistics statistics;
    double batch_start_row;
    double has_warm_start;
    double warm_start_fraction;  // of the warm start's weight that remains after drift
    double undiscounted_weight;  // `statistics.weight` without the discount of early batches
    NullModel null_model;
    DriftTest drift_test;
    double baseline_weight;  // `statistics.weight` at `baseline_gradient`
    double expected_score;   // the mean of derivative * (x . probe) over the rows so far
    DerivativeVariance derivative_variance;
    double next_tested_row;
  };
  static constexpr Index kVectorCount = 8;
  static constexpr Index kHeaderSize = round_up(sizeof(Header) / sizeof(double), kCacheLineSize);
  // Each vector ends with the intercept's entry, and is padded with zeros.
  struct View {
    Header& header;
    Eigen::Map<Vector> center;           // -1 for the intercept, whose column is taken to be 0
    Eigen::Map<Vector> expansion_point;  // where the current batch is linearized
    Eigen::Map<Vector> gradient;         // of the sum of the surrogates, at `expansion_point`
    Eigen::Map<Vector> metric;           // the inverse of the Hessian's diagonal, when the batch began
    Eigen::Map<Vector> warm_start_point;
    Eigen::Map<Vector> baseline_gradient;  // `gradient` when `recent_gradient` was last updated
    Eigen::Map<Vector> recent_gradient;  // a decaying sum of the rows' gradients, less their expected values
    Eigen::Map<Vector> probe;            // the direction that is tested for drift
    Eigen::Map<ColMajorMatrix, 0, Eigen::OuterStride<>> hessian;  // its lower triangle
  };
  Index parameter_count() const { return options_.column_count + 1; }
  Index stride() const { return round_up(parameter_count(), 8); }
  View make_view(double* state) const {
    const Index m = parameter_count(), p = stride();
    double* v = state + kHeaderSize;
    return {*reinterpret_cast<Header*>(state),
            {v, m},
            {v + p, m},
            {v + 2 * p, m},
            {v + 3 * p, m},
            {v + 4 * p, m},
            {v + 5 * p, m},
            {v + 6 * p, m},
            {v + 7 * p, m},
            {v + kVectorCount * p, m, m, Eigen::OuterStride<>(p)}};
  }

  // Writes the centered row to `x`. Returns its product with `expansion_point`, and its squared norm in the
  // metric.
  [[gnu::always_inline]] std::pair<double, double> center_and_multiply(const View& view, const Example& row,
                                                                       double* x) const {
    const Index length = stride();
    row.write_centered(view.center.data(), length, x);
    Pack products{}, squares{};
    for (Index j = 0; j < length; j += kLanes) {
      const Pack entries = simd::load(x + j);
      products += entries * simd::load(view.expansion_point.data() + j);
      squares += entries * entries * simd::load(view.metric.data() + j);
    }
    return {simd::sum(products), simd::sum(squares)};
  }

  void initialize_from_first_row(View& view, const Example& row) const {
    const Index d = options_.column_count;
    view.metric.setConstant(1e290);
    view.center[d] = -1;
    if (!options_.fit_intercept) return;
    row.for_each([&](Index, Index j, double x) { view.center[j] = x; });
    view.expansion_point[d] +=
        view.header.has_warm_start
            ? view.expansion_point.head(d).dot(view.center.head(d))
            : RowStatistics::compute_initial_intercept(options_, loss_, row, view.header.null_model);
  }

  double compute_surrogate_curvature(double target, double expansion_predictor, double derivative,
                                     double scale) const {
    const double min_curvature =
        scale > 0 && !loss_.traits().is_quadratic ? kMinRelativeCurvature * std::abs(derivative) / scale : 0;
    return std::max(compute_secant_curvature(loss_, target, expansion_predictor, scale), min_curvature);
  }

  // Adds the outer product of the centered row in `workspace.scratch` to the Hessian. Rows are buffered, each
  // next to its weighted copy, so that one pass over the Hessian adds several. The intercept's diagonal entry
  // is needed immediately.
  void add_outer_product(double* state, Workspace& workspace, double weight) const {
    if (!(weight > 0)) return;
    make_view(state).hessian(options_.column_count, options_.column_count) += weight;
    const Index p = stride();
    workspace.pending_rows.resize(2 * kMaxPendingRows * p);
    const Eigen::Map<const Array> row(workspace.scratch, p);
    workspace.pending_rows.array().segment(2 * workspace.pending_row_count * p, 2 * p) << row, weight * row;
    if (++workspace.pending_row_count == kMaxPendingRows) flush_workspace(state, workspace);
  }

  // Estimated from the rows sampled into the Hessian. Rows with a rare column have high leverage, and are
  // always sampled.
  ColumnScales get_scales(const View& view) const {
    return {const_cast<double*>(view.hessian.data()) + stride() * parameter_count(), options_.column_count};
  }
  void add_to_scales(const View& view, const Example& row, double weight) const {
    if (options_.has_default_penalty()) get_scales(view).add_row(row, weight);
  }

  // Per parameter, relative to the weighted sum of the losses.
  struct Penalties {
    Array l1;
    Array l2;
  };
  Penalties compute_penalties(const View& view) const {
    const Index d = options_.column_count;
    const double weight = view.header.statistics.weight;
    Penalties penalties{Array::Zero(parameter_count()), Array::Zero(parameter_count())};
    penalties.l1.head(d) = weight * options_.l1();
    penalties.l2.head(d) = weight * options_.l2();
    if (!options_.has_default_penalty() || weight == 0) return penalties;
    const ColumnScales scales = get_scales(view);
    const DefaultPenalty penalty(options_, view.header.null_model,
                                 scales.get_mean_entry_count() * weight / view.header.undiscounted_weight);
    for (Index j = 0; j < d; ++j) {
      const double squared_scale = scales.get_squared_scale(j);
      penalties.l1[j] = penalty.l1 * std::sqrt(squared_scale);
      penalties.l2[j] = penalty.l2 * squared_scale;
    }
    return penalties;
  }

  // Returns the minimizer, damped toward `expansion_point` while the row count is small.
  Vector minimize_surrogate(const View& view) const {
    const RowStatistics& statistics = view.header.statistics;
    const Index d = options_.column_count;
    const double total_row_count = statistics.row_count + statistics.warm_start_row_count;
    const auto [l1, l2] = compute_penalties(view);
    ColMajorMatrix hessian = view.hessian.selfadjointView<Eigen::Lower>();
    Vector gradient = view.gradient;
    gradient.array() += l2 * view.expansion_point.array();
    if (options_.has_default_penalty())
      gradient.array() -= view.header.warm_start_fraction *
                          (l2 * view.warm_start_point.array() + l1 * view.warm_start_point.array().sign());
    for (Index j = 0; j < d; ++j) {
      // Under L1, a column that has been constant so far would otherwise get a zero coefficient immediately.
      const double l1_damping =
          hessian(j, j) == 0 && view.expansion_point[j] != 0 ? l1[j] / std::abs(view.expansion_point[j]) : 0;
      hessian(j, j) +=
          hessian(j, j) * kDampingRowsPerColumn * d / (total_row_count * (1 + total_row_count / (10 * d))) +
          l2[j] + l1_damping;
    }
    if (!options_.fit_intercept) {
      hessian.row(d).head(d).setZero();
      hessian.col(d).head(d).setZero();
      gradient[d] = 0;
    }
    if ((l1 == 0).all()) return view.expansion_point - solve_symmetric(hessian, gradient);
    Executor serial_executor(1);
    return solve_lasso(hessian, gradient, l1, view.expansion_point, 1e-6, serial_executor);
  }

  void finish_batch(View& view) const {
    RowStatistics& statistics = view.header.statistics;
    const Index d = options_.column_count;
    update_recent_gradient(view);
    const Vector w = minimize_surrogate(view);
    view.hessian = ColMajorMatrix(view.hessian.selfadjointView<Eigen::Lower>());
    view.gradient += view.hessian.lazyProduct(w - view.expansion_point).eval();
    view.expansion_point = w;
    if (options_.fit_intercept && view.hessian(d, d) > 0) recenter(view);
    // Early surrogates were expanded at inaccurate points, so a row's weight grows with its index in the
    // stream.
    if (!loss_.traits().is_quadratic && view.header.batch_start_row > 0) {
      const double kept_fraction = (statistics.warm_start_row_count + view.header.batch_start_row) /
                                   (statistics.warm_start_row_count + statistics.row_count);
      view.hessian *= kept_fraction;
      view.gradient *= kept_fraction;
      statistics.weight *= kept_fraction;
    }
    update_metric(view);
    view.header.batch_start_row = statistics.row_count;
    set_baseline(view);
  }

  // A score test: without drift, new rows have the same mean gradient as old ones, in any direction that was
  // chosen before they arrived. Returns whether a block is complete.
  bool add_to_drift_test(Header& header, const Example& row, double derivative, double probe_product) const {
    header.derivative_variance.add(row, derivative, evidence_);
    return header.drift_test.add(
        row.weight * (derivative * probe_product - header.expected_score),
        header.derivative_variance.get_mean_square() * probe_product * probe_product);
  }

  void update_recent_gradient(View& view) const {
    const Header& header = view.header;
    const double added_weight = header.statistics.weight - header.baseline_weight;
    if (header.baseline_weight > 0)
      view.recent_gradient +=
          view.gradient - view.baseline_gradient * (1 + added_weight / header.baseline_weight);
  }

  void set_baseline(View& view) const {
    view.baseline_gradient = view.gradient;
    view.header.baseline_weight = view.header.statistics.weight;
    view.header.expected_score =
        view.header.statistics.weight > 0 ? view.gradient.dot(view.probe) / view.header.statistics.weight : 0;
  }

  void reset_drift_test(View& view) const {
    view.header.drift_test = {};
    view.header.next_tested_row = 0;
    view.recent_gradient.setZero();
    view.probe.setZero();
    set_baseline(view);
  }

  // Aligns `probe` with the recent gradient, scaled so that x . probe is of order 1.
  void update_probe(View& view, double row_count) const {
    update_recent_gradient(view);
    view.recent_gradient *=
        1 - row_count / std::max(kMinProbeRowCount, kBatchFraction * view.header.statistics.row_count);
    // A column that had not varied when the batch began has no metric yet.
    view.probe = (view.metric.array() < 1e280).select(view.metric.cwiseProduct(view.recent_gradient), 0);
    const double squared_norm =
        view.probe.dot(view.recent_gradient) / view.hessian(options_.column_count, options_.column_count);
    if (std::isnormal(squared_norm)) {
      view.probe /= std::sqrt(squared_norm);
    } else {
      view.probe.setZero();
    }
    set_baseline(view);
  }

  void finish_block(double* state, Workspace& workspace) const {
    View view = make_view(state);
    Header& header = view.header;
    header.derivative_variance.finish_block();
    if (workspace.is_sorted || !header.derivative_variance.is_known()) return reset_drift_test(view);
    const std::optional<DriftTest::Alarm> alarm = header.drift_test.finish_block();
    const bool skips_rows = header.statistics.row_count > kFullyTestedRowCount &&
                            !header.drift_test.has_candidate() &&
                            !has_heavy_tailed_derivative(options_, loss_);
    update_probe(view, DriftTest::kBlockRowCount + skips_rows * kUntestedRowCount);
    if (skips_rows) header.next_tested_row = header.statistics.row_count + kUntestedRowCount + 1;
    if (!alarm) return;
    const double kept_fraction = header.statistics.get_kept_fraction(
        std::max(alarm->get_matching_row_count(parameter_count()), kMinKeptRowCount));
    if (kept_fraction == 1) return;
    flush_workspace(state, workspace);
    finish_batch(view);
    discount_rows(view, kept_fraction);
  }

  // Discounts all previous rows. The coefficients do not change, and the batches grow again from a small
  // size.
  void discount_rows(View& view, double kept_fraction) const {
    Header& header = view.header;
    view.hessian *= kept_fraction;
    view.gradient *= kept_fraction;
    header.statistics.discount_rows(kept_fraction);
    header.undiscounted_weight *= kept_fraction;
    header.warm_start_fraction *= kept_fraction;
    header.batch_start_row = header.statistics.row_count;
    header.derivative_variance = {};
    update_metric(view);
    reset_drift_test(view);
  }

  void update_metric(View& view) const {
    const Index d = options_.column_count;
    view.metric = (view.hessian.diagonal().array() + compute_penalties(view).l2).max(1e-290).inverse();
    view.metric[d] = options_.fit_intercept / std::max(view.hessian(d, d), 1e-290);
  }

  // Moves the center to the mean, so that the Hessian's diagonal holds variances.
  void recenter(View& view) const {
    const Index d = options_.column_count;
    const Vector sums = view.hessian.col(d).head(d), shift = sums / view.hessian(d, d);
    for (Index j = 0; j < d; ++j) {
      view.hessian.col(j).head(d) -= shift[j] * sums;
      view.hessian(j, j) = std::max(view.hessian(j, j), 0.0);
    }
    view.hessian.row(d).head(d).setZero();
    view.center.head(d) += shift;
    view.gradient.head(d) -= view.gradient[d] * shift;
    view.expansion_point[d] += view.expansion_point.head(d).dot(shift);
  }

  const bool guards_log_link_ = options_.has_default_penalty() && has_log_link(options_, loss_);
  const double oversampling_ = 3 + 2e4 / (parameter_count() * parameter_count());
  const DerivativeVariance::Evidence evidence_ = DerivativeVariance::choose_evidence(options_, loss_);
};

}  // namespace

std::unique_ptr<Learner> make_quadratic_learner(const StreamOptions& options, const Loss& loss) {
  return std::make_unique<QuadraticLearner>(options, loss);
}

}  // namespace fastsgd
