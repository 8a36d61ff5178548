// Single-row SGD with the step sizes that scikit-learn documents, and the passive-aggressive steps of Crammer
// et al. 2006. The coefficients are scale * values, so that L2 shrinkage updates one scalar. L1 is the
// cumulative penalty of Tsuruoka, Tsujii and Ananiadou 2009, and the sum of the iterates is sum_offsets +
// total_scale * values.
#include <map>

#include "linalg/soft_threshold.hpp"
#include "online/learner.hpp"

namespace fastsgd {
namespace {

constexpr double kMaxDerivative = 1e12;  // so that a run that diverges stays finite
constexpr double kAdaptiveStepDivisor = 5;
constexpr double kMinAdaptiveStepSize = 1e-6;

enum class LearningRate { constant, optimal, invscaling, adaptive, pa1, pa2 };

class ScheduledLearner final : public Learner {
 public:
  ScheduledLearner(const StreamOptions& options, const Loss& loss) : Learner(options, loss) {
    static const std::map<std::string, LearningRate> rates = {{"constant", LearningRate::constant},
                                                              {"optimal", LearningRate::optimal},
                                                              {"invscaling", LearningRate::invscaling},
                                                              {"adaptive", LearningRate::adaptive},
                                                              {"pa1", LearningRate::pa1},
                                                              {"pa2", LearningRate::pa2}};
    rate_ = rates.at(options.learning_rate);
  }

  std::string name() const override { return "sgd, " + options_.learning_rate; }
  Index state_size() const override {
    return kHeaderSize + (1 + has_l1() + is_averaged()) * options_.column_count;
  }

  void apply_warm_start(double* state, const WarmStartState& warm_start) const override {
    const View view = make_view(state);
    std::fill_n(state, state_size(), 0.0);
    view.header.step_count = warm_start.row_count;
    view.header.intercept = warm_start.intercept;
    view.header.scale = 1;
    std::copy_n(warm_start.coefficients, options_.column_count, view.values);
  }

  double update(double* state, const Example& row, Workspace&) const override {
    const View view = make_view(state);
    Header& header = view.header;
    if (header.scale == 0) header.scale = 1;
    const double product = row.sum([v = view.values](Index, Index j, double x) { return x * v[j]; });
    const auto [value, derivative] =
        loss_.evaluate_row(row.target, header.scale * product + header.intercept + row.offset);
    const double step = compute_step_size(header, ++header.step_count);
    const double step_factor =
        row.weight / row.mean_weight *
        (rate_ >= LearningRate::pa1 ? compute_passive_aggressive_step(row, value, derivative)
                                    : -step * std::clamp(derivative, -kMaxDerivative, kMaxDerivative));

    header.scale *= std::max(0.0, 1 - step * options_.l2());
    if (header.scale < (is_averaged() ? 1e-4 : 1e-50)) rescale(view);
    if (step_factor != 0)
      add_to_values(view, row, [factor = step_factor / header.scale](Index, double x) { return factor * x; });
    if (options_.fit_intercept) header.intercept += step_factor;
    if (has_l1()) {
      add_to_values(view, row,
                    [view, cumulative_penalty = header.cumulative_l1_penalty += step * options_.l1(),
                     scale = header.scale](Index j, double) {
                      const double w = scale * view.values[j];
                      const double shrinkage =
                          w > 0   ? -std::min(w, cumulative_penalty + view.applied_l1_penalty[j])
                          : w < 0 ? std::min(-w, cumulative_penalty - view.applied_l1_penalty[j])
                                  : 0;
                      view.applied_l1_penalty[j] += shrinkage;
                      return shrinkage == -w ? -view.values[j] : shrinkage / scale;
                    });
    }
    if (is_averaged() && header.step_count >= options_.average_from) {
      ++header.averaged_step_count;
      header.total_scale += header.scale;
      header.total_intercept += header.intercept;
    }
    return value;
  }

  double read_coefficients(const double* state, std::span<const Index> columns, double* out) const override {
    const View view = make_view(const_cast<double*>(state));
    const Header header = view.header;
    if (header.averaged_step_count == 0) {
      write_coefficients(columns, out, [&](Index j) { return header.scale * view.values[j]; });
      return header.intercept;
    }
    write_coefficients(columns, out, [&](Index j) {
      return (view.sum_offsets[j] + header.total_scale * view.values[j]) / header.averaged_step_count;
    });
    return header.total_intercept / header.averaged_step_count;
  }

  bool reduce_learning_rate(double* state) const override {
    Header& header = make_view(state).header;
    if (rate_ != LearningRate::adaptive || compute_step_size(header, 1) <= kMinAdaptiveStepSize) return false;
    ++header.reduction_count;
    return true;
  }

 private:
  struct Header {
    double step_count;
    double scale;  // 0 before the first step
    double intercept;
    double reduction_count;
    double cumulative_l1_penalty;
    double averaged_step_count;
    double total_scale;
    double total_intercept;
  };
  static constexpr Index kHeaderSize = sizeof(Header) / sizeof(double);
  struct View {
    Header& header;
    double* values;
    double* applied_l1_penalty;
    double* sum_offsets;
  };
  bool has_l1() const { return options_.l1() > 0; }
  bool is_averaged() const { return options_.average_from > 0; }
  View make_view(double* state) const {
    double* const values = state + kHeaderSize;
    return {*reinterpret_cast<Header*>(state), values, values + options_.column_count,
            values + (1 + has_l1()) * options_.column_count};
  }

  double compute_step_size(const Header& header, double t) const {
    if (rate_ == LearningRate::optimal) return 1 / (first_inverse_step_ + *options_.alpha * (t - 1));
    if (rate_ == LearningRate::invscaling) return options_.eta0 / std::pow(t, options_.power_t);
    return header.reduction_count > 0 ? options_.eta0 / std::pow(kAdaptiveStepDivisor, header.reduction_count)
                                      : options_.eta0;
  }

  double compute_passive_aggressive_step(const Example& row, double value, double derivative) const {
    if (value == 0) return 0;
    const double squared_norm = row.sum([](Index, Index, double x) { return x * x; });
    const double magnitude = rate_ == LearningRate::pa2 ? value / (squared_norm + 0.5 / options_.eta0)
                             : squared_norm > 0         ? std::min(options_.eta0, value / squared_norm)
                                                        : 0;
    return -std::copysign(magnitude, derivative);
  }

  // Adds compute_increment(column, x) to `values` at each of the row's columns.
  template <class Increment>
  static void add_to_values(const View& view, const Example& row, Increment compute_increment) {
    const double total_scale = view.header.total_scale;
    if (total_scale == 0)
      return row.for_each([=](Index, Index j, double x) { view.values[j] += compute_increment(j, x); });
    row.for_each([=](Index, Index j, double x) {
      const double increment = compute_increment(j, x);
      view.values[j] += increment;
      view.sum_offsets[j] -= total_scale * increment;
    });
  }

  void rescale(const View& view) const {
    Eigen::Map<Array> values(view.values, options_.column_count);
    if (is_averaged())
      Eigen::Map<Array>(view.sum_offsets, options_.column_count) +=
          std::exchange(view.header.total_scale, 0) * values;
    values *= std::exchange(view.header.scale, 1);
  }

  LearningRate rate_;
  // Bottou's heuristic: a first step of alpha^(-1/4), the magnitude of a typical coefficient.
  double first_inverse_step_ = std::pow(options_.alpha.value(), 0.25);
};

}  // namespace

std::unique_ptr<Learner> make_scheduled_learner(const StreamOptions& options, const Loss& loss) {
  return std::make_unique<ScheduledLearner>(options, loss);
}

}  // namespace fastsgd
