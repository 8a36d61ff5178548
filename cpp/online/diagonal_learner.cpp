// FTRL-Proximal (McMahan et al. 2013) with implicit steps. A coefficient is a closed form of two sums and the
// penalty, so a row updates only its own columns. The accumulated curvature grows as sqrt(sum derivative^2
// x^4), which has the units of x^2, so no column needs scaling.
#include "linalg/soft_threshold.hpp"
#include "online/default_penalty.hpp"
#include "online/loss_monitor.hpp"

namespace fastsgd {
namespace {

constexpr double kAveragingOrder = 8;  // iterate t has the weight t^(kAveragingOrder - 1)
// A fit to n rows of d columns is overconfident on new rows by about 2 d / n of its loss. This is the factor
// 2, doubled.
constexpr double kCalibratedRowsPerColumn = 4;
constexpr double kMinClassLoss = 0.25;  // a rare class has a small loss, but overfits no less
// Preserves a warm-start coefficient until its column occurs.
constexpr double kPlaceholderCurvature = 1e-150;
constexpr double kMeanPredictorRowCount = 1024;  // the window length of the predictor's running mean
constexpr double kWarmupRowCount = 32;           // over which the step size ramps up after a warm start

// Approximates sqrt(a^2 + b^2) - a without a square root or overflow.
double compute_hypot_increment(double a, double b) { return b * (b / (2 * a + b + 1e-300)); }

class DiagonalLearner final : public Learner {
  // Calls visit(threshold), where threshold(e) is the L1 penalty of columns[e], or of column e if `columns`
  // is null.
  template <class Visit>
  auto visit_thresholds(double* state, const std::int32_t* columns, Visit&& visit) const {
    if (!has_column_thresholds())
      return visit([l1 = get_header(state).statistics.weight * options_.l1()](Index) { return l1; });
    const double* const thresholds = get_thresholds(state);
    if (!columns) return visit([=](Index j) { return thresholds[j]; });
    return visit([=](Index e) { return thresholds[columns[e]]; });
  }

 public:
  using Learner::Learner;

  std::string name() const override { return "streaming_ftrl"; }
  Index state_size() const override {
    const Index d = options_.column_count;
    return get_thresholds_offset() + (has_column_thresholds() ? d + ColumnScales::get_state_size(d) : 0);
  }

  void apply_warm_start(double* state, const WarmStartState& warm_start) const override {
    Header& header = get_header(state);
    const Index d = options_.column_count;
    if (header.statistics.weight == 0) {
      header.statistics = {0, warm_start.weight, warm_start.row_count, 0};
      header.unknown_curvature_weight = warm_start.curvature_summary ? 0 : warm_start.weight;
    }
    header.has_warm_start = 1;
    header.has_hessian_curvature += warm_start.curvature_summary != nullptr;
    header.monitor = {};
    header.intercept = warm_start.intercept;
    const Eigen::Map<const Vector> warm_start_point(warm_start.coefficients, d);
    header.warm_start_penalty_product =
        options_.l2() * warm_start_point.squaredNorm() + options_.l1() * warm_start_point.lpNorm<1>();
    const double l2 = header.statistics.weight * options_.l2();
    const double warm_start_curvature =
        warm_start.curvature_summary ? warm_start.weight * warm_start.curvature_summary[0] : 0;
    header.intercept_curvature += warm_start_curvature;
    for (Index j = 0; j < d; ++j) {
      const double w = warm_start.coefficients[j], l1 = get_threshold(state, j);
      Accumulator& accumulator = get_accumulators(state)[j];
      if (warm_start.curvature_summary)
        accumulator.curvature = warm_start_curvature * warm_start.curvature_summary[1 + d + j];
      // The L1 penalty alone then needs as many rows as the warm start had to zero a column that does not
      // occur.
      if (accumulator.curvature == 0 && w != 0)
        accumulator.curvature = l1 / std::abs(w) + kPlaceholderCurvature;
      accumulator.set_coefficient(w, l1, l2);
      if (!is_centered()) continue;
      if (warm_start.curvature_summary) get_centers(state)[j] = warm_start.curvature_summary[1 + j];
      get_centers(state)[d + j] = w;
      header.intercept += w * get_centers(state)[j];
    }
    header.average_intercept = header.intercept;
  }

  double update(double* state, const Example& row, Workspace& workspace) const override {
    double* const scratch = workspace.scratch;
    Header& header = get_header(state);
    if (header.statistics.weight == header.unknown_curvature_weight)
      initialize_from_first_row(state, row, workspace);
    if (has_column_thresholds()) update_thresholds(state, row, workspace.null_model);
    if (is_centered())
      return visit_thresholds(
          state, nullptr, [&](auto threshold) { return update_centered(state, row, workspace, threshold); });
    // Gathers the row's accumulators into contiguous memory, so that the step is vectorized.
    Accumulator* const accumulators = get_accumulators(state);
    Accumulator* const row_accumulators =
        row.columns ? reinterpret_cast<Accumulator*>(scratch + row.size) : accumulators;
    for (Index e = 0; row.columns && e < row.size; ++e) row_accumulators[e] = accumulators[row.columns[e]];
    for (const std::int32_t j : row.next_columns) __builtin_prefetch(accumulators + j);
    const Prediction prediction = visit_thresholds(state, row.columns, [&](auto threshold) {
      return take_step<false>(header, row, workspace.null_model, std::span(row.values, row.size),
                              row_accumulators, scratch, threshold);
    });
    // With no explicit L2 penalty, a column's first entry only sets its curvature: a small entry would cause
    // a very large step.
    if (row.columns && header.unknown_curvature_weight > 0 && options_.has_default_penalty()) {
      for (Index e = 0; e < row.size; ++e)
        if (accumulators[row.columns[e]].has_placeholder_curvature())
          row_accumulators[e].set_coefficient(scratch[e], 0, 0);
    }
    for (Index e = 0; row.columns && e < row.size; ++e) accumulators[row.columns[e]] = row_accumulators[e];
    if (is_warm_start_dominant(header.statistics)) compare_with_shrunk_model(header, row, prediction);
    check_for_drift(state, row, workspace, prediction.predictor, prediction.loss);
    return prediction.loss;
  }

  double read_coefficients(const double* const_state, std::span<const Index> columns,
                           double* out) const override {
    double* const state = const_cast<double*>(const_state);
    const double l2 = get_header(state).statistics.weight * options_.l2();
    if (!is_centered()) {
      visit_thresholds(state, nullptr, [&](auto threshold) {
        write_coefficients(columns, out, [=, accumulator = get_accumulators(state)](Index j) {
          return accumulator[j].get_coefficient(threshold(j), l2);
        });
      });
      return get_header(state).intercept;
    }
    const double* const center = get_centers(state);
    const auto get_averaged_coefficient = [&](Index j) {  // preserves the exact zeros of an L1 penalty
      const double l1 = get_threshold(state, j);
      return l1 > 0 && get_accumulators(state)[j].get_coefficient(l1, l2) == 0
                 ? 0
                 : options_.round_coefficient(center[options_.column_count + j]);
    };
    write_coefficients(columns, out, get_averaged_coefficient);
    double intercept = get_header(state).average_intercept;
    for (Index j = 0; j < options_.column_count; ++j) intercept -= center[j] * get_averaged_coefficient(j);
    return intercept;
  }

 private:
  struct Header {
    RowStatistics statistics;
    double intercept;  // the linear predictor at the center
    double intercept_curvature;
    double has_warm_start;
    // The weight of a warm start whose curvature is unknown and is extrapolated from new rows.
    double unknown_curvature_weight;
    double average_intercept;
    double has_hessian_curvature;  // from a fit: proportional to the weight, not to its square root
    double entry_count;            // of the last row
    double mean_predictor;         // of recent rows, while the warm start has more rows
    // w . the penalty's gradient, which the loss's gradient cancels at a minimum.
    double warm_start_penalty_product;
    LossMonitor monitor;
  };
  static constexpr Index kHeaderSize = round_up(sizeof(Header) / sizeof(double), kCacheLineSize);
  // The coefficient minimizes curvature * w^2 / 2 - linear_term * w, plus the penalty of all the rows so far.
  struct Accumulator {
    double get_coefficient(double l1, double l2) const {
      return soft_threshold(linear_term, l1) / (curvature + l2 + 1e-300);
    }
    void set_coefficient(double w, double l1, double l2) {
      linear_term = w == 0 ? 0 : w * (curvature + l2) + std::copysign(l1, w);
    }
    bool has_placeholder_curvature() const { return curvature > 0 && curvature <= kPlaceholderCurvature; }
    double linear_term;
    double curvature;
  };

  // A classification loss with an unattained infimum has no minimum to overshoot, so its step need not be
  // fully implicit.
  double prox_step_factor_ = options_.is_classification && loss_.traits().has_unattained_infimum ? 0.3 : 1;
  const bool has_heavy_tails_ = has_heavy_tailed_derivative(options_, loss_);
  const DerivativeVariance::Evidence evidence_ = DerivativeVariance::choose_evidence(options_, loss_);

  bool is_centered() const { return options_.is_dense && options_.fit_intercept; }
  static Header& get_header(double* state) { return *reinterpret_cast<Header*>(state); }
  static Accumulator* get_accumulators(double* state) {
    return reinterpret_cast<Accumulator*>(state + kHeaderSize);
  }
  double* get_centers(double* state) const { return state + kHeaderSize + 2 * options_.column_count; }

  // The default L1 penalty has a threshold for each column, which is set whenever the column has an entry.
  bool has_column_thresholds() const { return options_.has_default_penalty() && options_.l1_ratio > 0; }
  Index get_thresholds_offset() const {
    return kHeaderSize + (is_centered() ? 4 : 2) * options_.column_count;
  }
  double* get_thresholds(double* state) const { return state + get_thresholds_offset(); }
  double get_threshold(double* state, Index j) const {
    return visit_thresholds(state, nullptr, [j](auto threshold) { return threshold(j); });
  }

  void update_thresholds(double* state, const Example& row, const NullModel& null_model) const {
    double* const thresholds = get_thresholds(state);
    const ColumnScales scales(thresholds + options_.column_count, options_.column_count);
    scales.add_row(row, row.weight);
    const double l1 = DefaultPenalty(options_, null_model, scales.get_mean_entry_count()).l1;
    const auto compute_threshold = [=](Index j) { return l1 * std::sqrt(scales.get_squared_scale(j)); };
    if (!is_warm_start_dominant(get_header(state).statistics) &&
        get_header(state).unknown_curvature_weight == 0)
      return row.for_each([=](Index, Index j, double) { thresholds[j] = compute_threshold(j); });
    // A warm start is already penalized, so a new threshold must not change its coefficients.
    row.for_each([=, accumulator = get_accumulators(state)](Index, Index j, double) {
      const double threshold = accumulator[j].has_placeholder_curvature() ? 0 : compute_threshold(j),
                   linear_term = accumulator[j].linear_term;
      accumulator[j].linear_term += std::abs(linear_term) > thresholds[j]
                                        ? std::copysign(1.0, linear_term) * (threshold - thresholds[j])
                                        : 0.0;
      thresholds[j] = threshold;
    });
  }

  static bool is_warm_start_dominant(const RowStatistics& statistics) {
    return statistics.row_count < statistics.warm_start_row_count;
  }

  struct Prediction {
    double predictor;  // excluding the offset
    double loss;
    double derivative;
    double step_size;  // the predictor's change divided by the derivative
  };

  double compress_loss(double value) const {
    return has_heavy_tails_ ? std::sqrt(std::max(value, 0.0)) : value;
  }

  // Whether the warm start was fitted to enough rows for its calibration to be tested on new ones.
  bool is_warm_start_calibrated(const Header& header) const {
    return !has_heavy_tails_ &&
           header.statistics.warm_start_row_count > kCalibratedRowsPerColumn * options_.column_count;
  }

  // No loss increase is observable if drift begins with the first row after a warm start. But the warm start
  // is then overconfident: shrinking it improves the loss by more than overfitting and step noise explain.
  void compare_with_shrunk_model(Header& header, const Example& row, const Prediction& prediction) const {
    const double deviation = prediction.predictor - header.mean_predictor, derivative = prediction.derivative;
    header.mean_predictor += deviation / std::min(header.statistics.row_count, kMeanPredictorRowCount);
    double improvement;
    if (is_warm_start_calibrated(header)) {
      const double overfitting = kCalibratedRowsPerColumn * options_.column_count /
                                 header.statistics.warm_start_row_count *
                                 std::max(prediction.loss, options_.is_classification * kMinClassLoss);
      // At equilibrium the steps' noise accounts for half of derivative^2 * step_size, and it builds up
      // slowly.
      const double noise = 0.5 *
                           std::sqrt(header.statistics.row_count / header.statistics.warm_start_row_count) *
                           derivative * derivative * prediction.step_size;
      improvement = derivative * deviation - noise + header.warm_start_penalty_product - overfitting;
    } else {
      const double constant_loss =
          loss_.evaluate_row(row.target, prediction.predictor - deviation + row.offset).value;
      improvement = compress_loss(prediction.loss) - compress_loss(constant_loss);
    }
    header.monitor.add_comparison(
        row,
        {header.statistics.row_count > 1 ? improvement : 0, deviation, has_heavy_tails_ ? 0 : derivative},
        evidence_);
  }

  void check_for_drift(double* state, const Example& row, const Workspace& workspace, double predictor,
                       double value) const {
    Header& header = get_header(state);
    if (!header.monitor.add_loss(loss_, options_, row, predictor, compress_loss(value))) return;
    if (workspace.is_sorted) {
      header.monitor = {};
      return;
    }
    const std::optional<LossMonitor::Drift> drift = header.monitor.finish_block(header.entry_count + 1);
    // An overfitted warm start may have a higher loss than a constant model and still rank the rows well.
    if (drift && (drift->has_loss_increased || drift->is_model_obsolete || is_centered() ||
                  is_warm_start_calibrated(header)))
      discount_rows(state, *drift);
  }

  // Discounts all previous rows, which increases the step sizes and shortens the averaging window.
  void discount_rows(double* state, const LossMonitor::Drift& drift) const {
    Header& header = get_header(state);
    const double kept_fraction = header.statistics.get_kept_fraction(drift.kept_row_count);
    if (kept_fraction == 1) return;
    const double curvature_factor =
        std::exchange(header.has_hessian_curvature, 0) ? kept_fraction : std::sqrt(kept_fraction);
    const double l1_factor = has_column_thresholds() ? 1 : kept_fraction,
                 l2 = header.statistics.weight * options_.l2();
    for (Index j = 0; j < options_.column_count; ++j) {
      Accumulator& accumulator = get_accumulators(state)[j];
      if (accumulator.curvature == 0) continue;  // so that the pages of unseen columns stay unmapped
      const double l1 = get_threshold(state, j),
                   w = drift.is_model_obsolete ? 0 : accumulator.get_coefficient(l1, l2);
      accumulator.curvature *= curvature_factor;
      accumulator.set_coefficient(w, l1_factor * l1, kept_fraction * l2);
    }
    header.intercept_curvature *= curvature_factor;
    header.statistics.discount_rows(kept_fraction);
    header.unknown_curvature_weight = 0;
    header.monitor = {};
    if (!drift.is_model_obsolete) return;
    header.average_intercept = header.intercept = options_.fit_intercept ? drift.mean_predictor : 0;
    if (is_centered()) std::fill_n(get_centers(state) + options_.column_count, options_.column_count, 0.0);
  }

  // A dense row costs O(columns) in any case, so it also updates the center (the running mean of the rows)
  // and a running average of the iterates (Shamir and Zhang 2013). Both intercepts compensate for the
  // center's shift.
  template <class Threshold>
  double update_centered(double* state, const Example& row, const Workspace& workspace,
                         Threshold threshold) const {
    Header& header = get_header(state);
    const RowStatistics& statistics = header.statistics;
    const Index d = options_.column_count;
    double *const center = get_centers(state), *const average = center + d, *const x = workspace.scratch,
                  *const w = x + d;
    row.write_centered(center, d, x);
    const Prediction iterate = take_step<true>(header, row, workspace.null_model, std::span(x, d),
                                               get_accumulators(state), w, threshold);
    const double weight_fraction =
                     row.weight / std::max(statistics.weight - header.unknown_curvature_weight, row.weight),
                 rate = std::min(1.0, kAveragingOrder * row.weight / statistics.weight);
    double product = 0, average_product = 0;
#pragma omp simd reduction(+ : product, average_product)
    for (Index j = 0; j < d; ++j) {
      center[j] += weight_fraction * x[j];
      product += x[j] * w[j];
      average_product += x[j] * (average[j] += rate * (w[j] - average[j]));
    }
    const double average_predictor =  // before this row
        rate < 1 ? header.average_intercept + (average_product - rate * product) / (1 - rate)
                 : iterate.predictor;
    header.average_intercept +=
        rate * (header.intercept - header.average_intercept) + weight_fraction * average_product;
    header.intercept += weight_fraction * product;
    // The average has less noise than the iterate, so it is worse only if it lags.
    const double average_loss = loss_.evaluate_row(row.target, average_predictor + row.offset).value;
    header.monitor.add_comparison(
        row, {average_loss - iterate.loss, average_predictor - iterate.predictor, iterate.derivative},
        evidence_);
    check_for_drift(state, row, workspace, average_predictor, average_loss);
    return iterate.loss;
  }

  // Returns the prediction before the step. Each of `values` has an accumulator, and an element of `w` for
  // its coefficient. With `kUpdatesCoefficients`, `w` receives the updated coefficients, and the elements
  // after them are scratch.
  template <bool kUpdatesCoefficients, class Threshold>
  Prediction take_step(Header& header, const Example& row, const NullModel& null_model,
                       std::span<const double> values, Accumulator* accumulator, double* w,
                       Threshold threshold) const {
    RowStatistics& statistics = header.statistics;
    const double l2 = statistics.weight * options_.l2();
    const double* const x = values.data();
    const Index size = std::ssize(values);
    double product = 0, entry_count = 0, leverage = 0, predictor_reduction = 0;
#pragma omp simd reduction(+ : product, entry_count)
    for (Index e = 0; e < size; ++e) {
      product += x[e] * (w[e] = accumulator[e].get_coefficient(threshold(e), l2));
      entry_count += x[e] != 0 ? 1.0 : 0.0;
    }
    const double z = product + header.intercept + row.offset, scale = statistics.add_row(loss_, row, z);
    const auto [value, derivative] = loss_.evaluate_row(row.target, z);
    Prediction prediction{product + header.intercept, value, derivative, 0};
    header.entry_count = entry_count;
    // A derivative that is only rounding error must not determine whether the columns get their initial
    // curvature.
    if (std::abs(derivative) <= 1e-12 * null_model.curvature * null_model.predictor_unit || scale == 0)
      return prediction;

    const double extrapolation_factor =
        statistics.weight / std::max(statistics.weight - header.unknown_curvature_weight, row.weight);
    const double scaled_derivative = row.weight * std::min(std::abs(derivative), 1e150) / scale *
                                     std::sqrt(extrapolation_factor),
                 curvature_increment_factor = scaled_derivative * std::sqrt(entry_count);
    // Uncentered columns can substitute for the intercept, whose own steps would only add noise.
    header.intercept_curvature += compute_hypot_increment(
        header.intercept_curvature, is_centered() ? scaled_derivative : 3 * curvature_increment_factor);
    const double has_warm_start = header.has_warm_start,
                 intercept_step = options_.fit_intercept / (header.intercept_curvature + 1e-300);
    // The default L2 penalty is fixed, so it is a column's initial curvature, with x^2 as an estimate of its
    // squared scale.
    const double prior_l2 = DefaultPenalty(options_, null_model, entry_count).l2;
#pragma omp simd reduction(+ : leverage, predictor_reduction)
    for (Index e = 0; e < size; ++e) {
      const double added_curvature = std::max(
          compute_hypot_increment(accumulator[e].curvature, curvature_increment_factor * x[e] * x[e]),
          prior_l2 * x[e] * x[e] - accumulator[e].curvature);
      const double previous_curvature = accumulator[e].curvature + l2,
                   inverse = 1 / (previous_curvature + added_curvature + 1e-300);
      // A coefficient that was learned from much smaller values is much too large.
      const double kept_fraction = std::min(1.0, has_warm_start + 4 * previous_curvature * inverse);
      accumulator[e] = {kept_fraction * (accumulator[e].linear_term + added_curvature * w[e]),
                        accumulator[e].curvature + added_curvature};
      predictor_reduction += (1 - kept_fraction) * x[e] * w[e];
      leverage += x[e] * x[e] * inverse;
      if constexpr (kUpdatesCoefficients) w[size + e] = inverse;
    }
    const double prox_step_size = row.weight * (leverage + intercept_step) + 1e-300;
    prediction.step_size = prox_step_size;
    // After a warm start, the first rows serve mostly to estimate the columns' curvature.
    const double step_derivative =
        std::min(1.0, 1 - has_warm_start + statistics.row_count / kWarmupRowCount) * row.weight *
        solve_implicit_step(options_, loss_, row.target, z - predictor_reduction,
                            prox_step_factor_ * prox_step_size)
            .derivative;
#pragma omp simd
    for (Index e = 0; e < size; ++e) {
      const double linear_term = accumulator[e].linear_term - step_derivative * x[e];
      // Writing both fields permits full vector stores.
      accumulator[e] = {linear_term, accumulator[e].curvature + 0.0};
      if constexpr (kUpdatesCoefficients) w[e] = soft_threshold(linear_term, threshold(e)) * w[size + e];
    }
    header.intercept -= step_derivative * intercept_step;
    return prediction;
  }

  void initialize_from_first_row(double* state, const Example& row, const Workspace& workspace) const {
    Header& header = get_header(state);
    double* const scratch = workspace.scratch;
    if (!header.has_warm_start && options_.fit_intercept)
      header.intercept = RowStatistics::compute_initial_intercept(options_, loss_, row, workspace.null_model);
    if (!is_centered()) return;
    row.write_centered(get_centers(state), options_.column_count, scratch);
    std::copy_n(scratch, options_.column_count, get_centers(state));
    header.average_intercept = header.intercept;
    header.average_intercept = header.intercept += header.intercept - read_coefficients(state, {}, scratch);
  }
};

}  // namespace

std::unique_ptr<Learner> make_diagonal_learner(const StreamOptions& options, const Loss& loss) {
  return std::make_unique<DiagonalLearner>(options, loss);
}

}  // namespace fastsgd
