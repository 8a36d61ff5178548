#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

// Adam, with the step size of Prodigy (Mishchenko and Defazio 2024): a growing lower bound on each
// coordinate's distance from the start to the minimum. Over a given number of epochs the step decays linearly
// to 0.
class Prodigy final : public StepRule {
 public:
  Prodigy(const Options& options, State& state) : epoch_count_(options["epochs"]), start_(state.x) {
    state.require_plain_gradient("Prodigy");
    state.applies_prox = false;
    first_moment_ = second_moment_ = weighted_gradient_sum_ = Array::Zero(state.x.size());
  }

  double compute_step_size(State& state) override {
    constexpr double kBeta1 = 0.9, kBeta2 = 0.999, kBeta3 = 0.9995;
    const double k = static_cast<double>(state.iteration);
    const double step = distance_ * std::max(0.0, 1 - state.epoch / epoch_count_) *
                        std::sqrt(1 - std::pow(kBeta2, k)) / (1 - std::pow(kBeta1, k));
    const double d = distance_, *const g = state.get_min_norm_subgradient().data(), *const x = state.x.data();
    state.direction.resize(state.x.size());
    double numerator_increment = 0, l1_norm = 0;
#pragma omp simd reduction(+ : numerator_increment, l1_norm)
    for (Index j = 0; j < state.x.size(); ++j) {
      const double scaled_gradient = d * g[j];
      // The 1e-280 keeps the first moment from becoming subnormal when a gradient stays 0.
      first_moment_.data()[j] = kBeta1 * first_moment_.data()[j] + (1 - kBeta1) * scaled_gradient + 1e-280;
      second_moment_.data()[j] =
          kBeta2 * second_moment_.data()[j] + (1 - kBeta2) * scaled_gradient * scaled_gradient;
      weighted_gradient_sum_.data()[j] = kBeta3 * weighted_gradient_sum_.data()[j] + step * scaled_gradient;
      numerator_increment += scaled_gradient * (start_.data()[j] - x[j]);
      l1_norm += std::abs(weighted_gradient_sum_.data()[j]);
      state.direction.data()[j] = -first_moment_.data()[j] / (std::sqrt(second_moment_.data()[j]) + 1e-8 * d);
    }
    distance_numerator_ = kBeta3 * distance_numerator_ + step * numerator_increment;
    if (l1_norm > 0) distance_ = std::max(distance_, distance_numerator_ / l1_norm);
    return step;
  }

 private:
  double epoch_count_;
  double distance_ = 1e-6;
  double distance_numerator_ = 0;
  Array start_;
  Array first_moment_;
  Array second_moment_;
  Array weighted_gradient_sum_;
};

const bool has_prodigy = Registry<StepRule>::add<Prodigy>("Prodigy");

}  // namespace
}  // namespace fastsgd
