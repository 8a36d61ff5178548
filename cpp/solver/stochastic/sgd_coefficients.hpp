// One output's coefficients under single-row SGD, w <- prox((1 - step * l2) w + factor * x), and the running
// sum of w.
#pragma once

#include <array>

#include "data/formats/dense.hpp"
#include "data/formats/sparse.hpp"
#include "linalg/soft_threshold.hpp"
#include "penalty/penalty.hpp"

namespace fastsgd {

// Lazy updates are flushed after this many steps, or after one step per column if that is more.
inline constexpr Index kMinLazyStepCapacity = 4096;

// Updates every column at every step, which suits dense rows.
class EagerCoefficients {
 public:
  EagerCoefficients(const Penalty& penalty, Index column_count, bool accumulates_sum)
      : has_l1_(penalty.has_proximal_term()), accumulates_sum_(accumulates_sum) {
    for (Buffer<double>* buffer : {&values, &sum, &l1_, &l2_})
      buffer->assign_zeros(round_up(column_count, 8));
    l1_.array().head(column_count) = penalty.proximal().strengths().head(column_count);
    l2_.array().head(column_count) = penalty.quadratic().strengths().head(column_count);
  }

  template <class Row>
  double dot(const Row& row) const {
    return row.dot(values.data());
  }

  template <class Row>
  void update(const Row& row, double step, double factor) {
    double* const w = values.data();
    const auto transform_values = [size = values.size(), w](auto&& transform) {
      for (Index j = 0; j < size; j += simd::kLanes) simd::store(w + j, transform(simd::load(w + j), j));
    };
    transform_values([&](simd::Pack v, Index j) { return v * (1.0 - step * simd::load(&l2_[j])); });
    row.add_to(w, factor);
    if (has_l1_)
      transform_values([&](simd::Pack v, Index j) { return soft_threshold(v, step * simd::load(&l1_[j])); });
    if (accumulates_sum_) sum.array() += values.array();
  }
  void flush_lazy_updates() {}

  Buffer<double> values;
  Buffer<double> sum;

 private:
  bool has_l1_;
  bool accumulates_sum_;
  Buffer<double> l1_;
  Buffer<double> l2_;
};

// Updates only a sparse row's columns, and gives the same iterates. w = scale * values, so that L2 shrinkage
// updates one scalar. Soft thresholds are additive, so a column's L1 shrinkage and sum are updated lazily, on
// its next access.
class LazyCoefficients {
 public:
  LazyCoefficients(const Penalty& penalty, Index column_count, bool accumulates_sum)
      : l1_(penalty.proximal().strengths()[0]),
        l2_(penalty.quadratic().strengths()[0]),
        accumulates_sum_(accumulates_sum),
        has_lazy_updates_(accumulates_sum || penalty.has_proximal_term()) {
    values.assign_zeros(column_count);
    sum.assign_zeros(accumulates_sum ? column_count : 0);
    last_update_steps_.assign_zeros(has_lazy_updates_ ? column_count : 0);
  }

  double dot(const SparseRow& row) {
    if (has_lazy_updates_) {
      for (Index e = 0; e < row.size; ++e) apply_lazy_update(row.columns[e]);
    }
    return scale_ * row.dot(values.data());
  }

  // Must follow dot() on the same row.
  void update(const SparseRow& row, double step, double factor) {
    const double shrink_factor = 1 - step * l2_;
    // Differences of the totals lose precision as the scale decreases, and the first step of Pegasos makes it
    // 0.
    if (scale_ * shrink_factor > (has_lazy_updates_ ? 1e-3 : 1e-100) &&
        std::ssize(totals_) <= std::max(values.size(), kMinLazyStepCapacity)) {
      scale_ *= shrink_factor;
    } else {
      flush_lazy_updates();
      values.array() *= shrink_factor;
    }
    if (factor != 0) row.add_to(values.data(), factor / scale_);
    if (!has_lazy_updates_) return;
    const Totals& last = totals_.back();
    const double threshold = last.threshold + step * l1_ / scale_;
    totals_.push_back({threshold, last.scale + scale_, last.product + scale_ * threshold});
  }

  // Applies all deferred updates, so that `values` equals w.
  void flush_lazy_updates() {
    for (Index j = 0; j < last_update_steps_.size(); ++j) apply_lazy_update(j);
    last_update_steps_.array().setZero();
    totals_.resize(1);
    values.array() *= std::exchange(scale_, 1);
  }

  Buffer<double> values;
  Buffer<double> sum;

 private:
  // Sums over the steps since flush_lazy_updates().
  struct Totals {
    double threshold = 0;  // in the units of `values`
    double scale = 0;
    double product = 0;  // of scale and total threshold
  };

  void apply_lazy_update(Index j) {
    const auto current = totals_.end() - 1,
               previous = totals_.begin() +
                          std::exchange(last_update_steps_[j], static_cast<std::int32_t>(totals_.size() - 1));
    const double value = values[j], zeroing_threshold = std::abs(value) + previous->threshold;
    values[j] = soft_threshold(value, current->threshold - previous->threshold);
    if (!accumulates_sum_ || value == 0) return;
    const auto last_nonzero =
        zeroing_threshold >= current->threshold
            ? current
            : std::ranges::upper_bound(previous, current, zeroing_threshold, {}, &Totals::threshold) - 1;
    sum[j] += std::copysign(zeroing_threshold * (last_nonzero->scale - previous->scale) -
                                (last_nonzero->product - previous->product),
                            value);
  }

  double l1_;
  double l2_;
  bool accumulates_sum_;
  bool has_lazy_updates_;
  double scale_ = 1;
  std::vector<Totals> totals_{1};
  Buffer<std::int32_t> last_update_steps_;  // each column's index in totals_ at its last update
};

// The same iterates, without their sum, for a penalty that differs between columns. Over the deferred steps a
// of a column, |w| + l1 / l2 is multiplied by the product of 1 - a l2, whose logarithm is a series in the
// sums of powers of a.
class LazyPerColumnCoefficients {
 public:
  LazyPerColumnCoefficients(const Penalty& penalty, Index column_count, bool) : penalty_(penalty) {
    values.assign_zeros(column_count);
    last_update_steps_.assign_zeros(column_count);
  }

  double dot(const SparseRow& row) {
    for (Index e = 0; e < row.size; ++e) apply_lazy_update(row.columns[e]);
    return row.dot(values.data());
  }

  // Must follow dot() on the same row.
  void update(const SparseRow& row, double step, double factor) {
    // Differences of the sums lose precision once the step size has decreased.
    if (step < 0.5 * max_step_ || std::ssize(steps_) > std::max(values.size(), kMinLazyStepCapacity))
      flush_lazy_updates();
    max_step_ = std::max(max_step_, step);
    steps_.push_back(step);
    Powers sums = power_sums_.back();
    double power = 1;
    for (int p = 0; p < kSeriesTermCount; ++p) sums[p] += (power *= step) / (p + 1);
    power_sums_.push_back(sums);
    for (Index e = 0; e < row.size; ++e) {
      const Index j = row.columns[e];
      values[j] = soft_threshold(
          values[j] * (1 - step * penalty_.quadratic().strengths()[j]) + factor * row.values[e],
          step * penalty_.proximal().strengths()[j]);
      last_update_steps_[j] = static_cast<std::int32_t>(steps_.size());
    }
  }

  void flush_lazy_updates() {
    for (Index j = 0; j < last_update_steps_.size(); ++j) apply_lazy_update(j);
    last_update_steps_.array().setZero();
    steps_.clear();
    power_sums_.resize(1);
    max_step_ = 0;
  }

  Buffer<double> values;
  Buffer<double> sum;  // empty

 private:
  static constexpr int kSeriesTermCount = 6;
  static constexpr double kMaxSeriesArgument = 0.005;  // whose first omitted term is under 2^-53
  using Powers = std::array<double, kSeriesTermCount>;

  void apply_lazy_update(Index j) {
    const size_t first = std::exchange(last_update_steps_[j], static_cast<std::int32_t>(steps_.size()));
    const double l1 = penalty_.proximal().strengths()[j], l2 = penalty_.quadratic().strengths()[j];
    double& w = values[j];
    if (w == 0) return;
    if (steps_.size() - first <= kSeriesTermCount || !(max_step_ * l2 <= kMaxSeriesArgument)) {
      for (size_t k = first; k < steps_.size() && w != 0; ++k)
        w = soft_threshold(w * (1 - steps_[k] * l2), steps_[k] * l1);
      return;
    }
    double series = 0;
    for (int p = kSeriesTermCount; p-- > 0;)
      series = series * l2 + (power_sums_.back()[p] - power_sums_[first][p]);
    const double change = std::expm1(-l2 * series);
    w = soft_threshold(w + change * w, l1 == 0 ? 0 : l2 > 0 ? -l1 * change / l2 : l1 * series);
  }

  const Penalty& penalty_;
  std::vector<double> steps_;          // since flush_lazy_updates()
  std::vector<Powers> power_sums_{1};  // of step^p / p, before each step and after the last
  double max_step_ = 0;
  Buffer<std::int32_t> last_update_steps_;  // the number of steps applied to each column
};

}  // namespace fastsgd
