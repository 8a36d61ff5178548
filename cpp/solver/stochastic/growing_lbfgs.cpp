#include "solver/stochastic/growing_lbfgs.hpp"

namespace fastsgd {
namespace {

constexpr Index kInitialBatchSize = 64;
constexpr double kFastBatchGrowth = 2;
constexpr double kSlowBatchGrowth = 1.1;
constexpr int kMinStepsPerBatch = 2;  // unless the batch's problem is already solved
constexpr int kMaxStepsPerBatch = 10;
constexpr double kHighSignalToNoiseRatio = 4;  // of |g|^2 to noise^2, above which the batch grows slowly

}  // namespace

GrowingLbfgs::GrowingLbfgs(CallbackObjective& objective, Vector start, std::uint64_t seed,
                           std::optional<Vector> warm_start)
    : objective_(objective),
      test_(objective, start),
      random_(seed),
      memory_(std::clamp<Index>(2'000'000 / objective.dimension(), 10, 30)),
      x_(warm_start.value_or(start)),
      last_valid_point_(std::move(start)),
      initial_batch_size_(warm_start ? objective.rows() : kInitialBatchSize) {
  objective.request_variance();
}

bool GrowingLbfgs::should_grow_batch() const {
  if (batch_size_ == 0 || (current_evaluation_.batch.is_full() && objective_.is_random())) return true;
  if (current_evaluation_.batch.is_full()) return false;
  const bool is_batch_solved = -current_evaluation_.gradient.dot(direction_) <
                               0.03 * (initial_batch_value_ - current_evaluation_.value);
  const bool is_noise_dominated = current_evaluation_.gradient.squaredNorm() < squared_noise_;
  return stalled_step_count_ > 0 || steps_on_batch_ >= kMaxStepsPerBatch ||
         (is_noise_dominated && (is_batch_solved || steps_on_batch_ >= kMinStepsPerBatch));
}

void GrowingLbfgs::draw_next_batch() {
  const Index n = objective_.rows();
  if (batch_size_ < n) stalled_step_count_ = 0;
  batch_size_ = batch_size_ == 0
                    ? initial_batch_size_
                    : static_cast<Index>(std::ceil(
                          batch_size_ * (had_high_signal_to_noise_ ? kSlowBatchGrowth : kFastBatchGrowth)));
  if (batch_size_ > n / 1.25 || n <= 8 * kInitialBatchSize) batch_size_ = n;
  const Batch batch = Batch::stratified(n, batch_size_, random_.next_bits());
  objective_.evaluate(x_, batch, current_evaluation_);
  // A point that was feasible for the previous batch may lie outside the domain of this one.
  for (int backtrack_count = 0; !std::isfinite(current_evaluation_.value) && backtrack_count < 10;
       ++backtrack_count) {
    x_ = backtrack_count < 9 ? Vector((x_ + last_valid_point_) / 2) : last_valid_point_;
    objective_.evaluate_again(x_, current_evaluation_, trial_evaluation_);
    std::swap(current_evaluation_, trial_evaluation_);
  }
  if (!std::isfinite(current_evaluation_.value)) {
    x_ = last_valid_point_ = test_.get_start();
    objective_.evaluate(x_, batch, current_evaluation_);
    GradientTest::check_start(current_evaluation_.value);
  }
  last_valid_point_ = x_;
  initial_batch_value_ = current_evaluation_.value;
  squared_noise_ = test_.compute_squared_noise(current_evaluation_);
  had_high_signal_to_noise_ =
      current_evaluation_.gradient.squaredNorm() > kHighSignalToNoiseRatio * squared_noise_;
  steps_on_batch_ = 0;
  compute_direction();
}

void GrowingLbfgs::compute_direction() {
  const Vector& g = current_evaluation_.gradient;
  direction_ = -memory_.apply(g, [&](const Vector& v) { return scale_ * v; });
  if (!memory_.empty() && g.dot(direction_) < 0) return;
  memory_.clear();
  // Too large a first step could reach a plateau, whereas the line search extends one that is too small.
  const double norm = g.norm(), polyak_step_length = current_evaluation_.value != 0
                                                         ? std::abs(current_evaluation_.value) / norm
                                                         : kInfinity;
  direction_ = norm > 0 ? Vector(-std::min(polyak_step_length, std::max(1.0, x_.norm())) / norm * g) : g;
}

double GrowingLbfgs::take_step() {
  const LinePoint start{0, current_evaluation_.value, current_evaluation_.gradient.dot(direction_)};
  if (!(start.derivative < 0 && std::isfinite(start.value))) return 0;
  const std::unique_ptr<Line> line = objective_.make_line(x_, current_evaluation_, direction_);
  const double step = search_wolfe(*line, start, (*line)(1), 0.9, 1e-4, 20).step;
  if (step == 0) return memory_.clear(), 0;
  x_ = x_ + step * direction_;
  objective_.evaluate_again(x_, current_evaluation_, trial_evaluation_);
  std::swap(current_evaluation_, trial_evaluation_);
  Vector s = step * direction_, y = current_evaluation_.gradient - trial_evaluation_.gradient;
  if (const double curvature = s.dot(y); curvature > -0.01 * step * start.derivative) {
    scale_ = curvature / y.squaredNorm();
    memory_.add(std::move(s), std::move(y));
  }
  return step;
}

IterationSummary GrowingLbfgs::run_iteration(const IterationRequest& request) {
  if (should_grow_batch()) draw_next_batch();
  const double previous_value = current_evaluation_.value,
               previous_norm = current_evaluation_.gradient.norm(), step = take_step();
  ++steps_on_batch_;
  compute_direction();
  const double m = static_cast<double>(batch_size_);
  IterationSummary summary{.rows_drawn = m,
                           .objective = current_evaluation_.value,
                           .batch_size = m,
                           .step_size = step,
                           .gradient_norm = current_evaluation_.gradient.norm(),
                           .noise = std::sqrt(test_.compute_squared_noise(current_evaluation_))};
  const bool has_improved = previous_value - current_evaluation_.value > 1e-15 * std::abs(previous_value) ||
                            summary.gradient_norm < 0.9 * previous_norm;
  stalled_step_count_ = has_improved ? 0 : stalled_step_count_ + 1;
  summary.requests_certificate = test_.is_satisfied(summary, request.tol);
  if ((current_evaluation_.batch.is_full() && stalled_step_count_ >= (step == 0 ? 2 : 5)) ||
      summary.gradient_norm + summary.noise == 0) {
    summary.at_round_off = true;
    summary.failure =
        "Line search failed, but the gradient norm exceeds tol. The gradient may be incorrect (test it with "
        "fastsgd.check_gradient), or the objective may be nonsmooth or have insufficient precision.";
  }
  return summary;
}

Certificate GrowingLbfgs::certify(double tol, bool) {
  if (current_evaluation_.batch.is_full()) return test_.certify(current_evaluation_, tol);
  stalled_step_count_ = 1;  // if the test fails, the next iteration grows the batch
  return test_.certify(x_, batch_size_, tol);
}

}  // namespace fastsgd
