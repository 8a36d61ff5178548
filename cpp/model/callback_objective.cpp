#include "model/callback_objective.hpp"

namespace fastsgd {
namespace {

[[noreturn]] void throw_unsupported_solver(const std::string& requirement, const std::string& remedy) {
  throw std::invalid_argument("solver: " + requirement +
                              ", but the objective provides only values and gradients. " + remedy);
}

constexpr auto kExplicitStepSizeHint =
    "Give the step rule a size and Nesterov a momentum, or use a rule that needs neither: Armijo, Wolfe, "
    "BarzilaiBorwein, Polyak, CoinBetting or Prodigy.";

class TrialLine final : public Line {
 public:
  explicit TrialLine(std::function<void(LinePoint&)> evaluate_point)
      : evaluate_point_(std::move(evaluate_point)) {}
  void evaluate(std::span<LinePoint> points) override { std::ranges::for_each(points, evaluate_point_); }

 private:
  std::function<void(LinePoint&)> evaluate_point_;
};

}  // namespace

void CallbackObjective::split_into_chunks(const Batch& batch, bool estimates_variance, Evaluation& out) {
  const Index m = batch.size(), min_chunk_count = estimates_variance && m < rows()
                                                      ? std::clamp<Index>(m / 16, std::min<Index>(m, 4), 8)
                                                      : 1;
  const Index chunk_count = std::max(min_chunk_count, (m - 1) / properties_.max_chunk_size + 1);
  out.batch = batch;
  out.chunks.clear();
  for (Index c = 0; c < chunk_count; ++c)
    out.chunks.push_back({m / chunk_count + (c < m % chunk_count), random_.next_bits()});
}

void CallbackObjective::evaluate_chunks(const Vector& x, Evaluation& out, bool starts_step) {
  Index evaluated_count = 0;
  double sum_of_squares = 0;
  for (const Chunk& chunk : out.chunks) {
    const Call call{x,          out.batch,  evaluated_count,
                    chunk.size, chunk.seed, starts_step && evaluated_count == 0};
    if (evaluated_count == 0) {
      out.value = function_(call, out.gradient);
    } else {  // Welford's update, with weights
      const double chunk_fraction = static_cast<double>(chunk.size) / (evaluated_count + chunk.size);
      out.value += chunk_fraction * (function_(call, chunk_gradient_) - out.value);
      chunk_gradient_ -= out.gradient;
      sum_of_squares += evaluated_count * chunk_fraction * chunk_gradient_.squaredNorm();
      out.gradient += chunk_fraction * chunk_gradient_;
    }
    evaluated_count += chunk.size;
    work_.add_rows(chunk.size);
    if (!std::isfinite(out.value)) break;
  }
  if (!std::isfinite(out.value + out.gradient.squaredNorm())) out.value = kInfinity;
  out.values.setConstant(1, out.value);
  out.variance = out.chunks.size() > 1       ? sum_of_squares / (out.chunks.size() - 1)
                 : evaluated_count == rows() ? 0
                                             : kNaN;
}

void CallbackObjective::evaluate(const Vector& x, const Batch& batch, Evaluation& out) {
  split_into_chunks(batch, needs_variance_, out);
  evaluate_chunks(x, out, true);
}

void CallbackObjective::evaluate_again(const Vector& x, const Evaluation& reference, Evaluation& out) {
  if (trial_point_.size() > 0 && trial_.chunks == reference.chunks && trial_point_ == x) {
    trial_point_.resize(0);
    return std::swap(out, trial_);
  }
  out.batch = reference.batch;
  out.chunks = reference.chunks;
  evaluate_chunks(x, out, false);
}

void CallbackObjective::extend(const Vector& x, const Batch& added_rows, const Batch& merged_batch,
                               Evaluation& evaluation) {
  Evaluation added;
  split_into_chunks(added_rows, false, added);
  evaluate_chunks(x, added, false);
  added_rows.is_full() ? void(evaluation = std::move(added)) : evaluation.merge(added, merged_batch);
}

std::unique_ptr<Line> CallbackObjective::make_line(const Vector& x, const Evaluation& evaluation,
                                                   const Vector& direction) {
  return std::make_unique<TrialLine>([&, this](LinePoint& point) {
    trial_point_ = x + point.step * direction;
    trial_.batch = evaluation.batch;
    trial_.chunks = evaluation.chunks;
    evaluate_chunks(trial_point_, trial_, false);
    point.value = trial_.value;
    point.derivative = std::isfinite(trial_.value) ? trial_.gradient.dot(direction) : kInfinity;
  });
}

Evaluation CallbackObjective::evaluate_sample(const Vector& x, Index size) {
  Evaluation out;
  split_into_chunks(Batch::stratified(rows(), size, random_.next_bits()), true, out);
  evaluate_chunks(x, out, false);
  return out;
}

double CallbackObjective::compute_value(const Vector& x) {
  const Random saved_random = random_;  // so that monitoring does not affect the iterates
  const double saved_row_count = work_.get_row_count(),
               result = evaluate_sample(x, get_epoch_row_count()).value;
  work_.add_rows(saved_row_count - work_.get_row_count());
  random_ = saved_random;
  return result;
}

double CallbackObjective::get_smoothness() {
  throw_unsupported_solver("the default step size needs the smoothness L", kExplicitStepSizeHint);
}

const RowSmoothness& CallbackObjective::get_row_smoothness() {
  throw_unsupported_solver("importance sampling and the default step size need each row's smoothness",
                           kExplicitStepSizeHint);
}

double CallbackObjective::get_penalty_convexity() const {
  throw_unsupported_solver("the step 1 / (mu k) needs mu", "Give Inverse a scale.");
}

}  // namespace fastsgd
