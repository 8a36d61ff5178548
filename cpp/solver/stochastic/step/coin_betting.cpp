#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

// COCOB-Backprop (Orabona and Tommasi 2017). It computes each coordinate directly, so the step size is 1.
// `reward_` and `bet_` are the paper's terms; `bet_` is the displacement from the starting point.
class CoinBetting final : public StepRule {
 public:
  CoinBetting(const Options&, State& state)
      : start_(state.x), max_abs_gradient_(Array::Constant(state.x.size(), 1e-8)) {
    state.require_plain_gradient("CoinBetting");
    state.applies_prox = false;  // it uses the subgradient instead
    abs_gradient_sum_ = gradient_sum_ = reward_ = bet_ = Array::Zero(state.x.size());
  }

  double compute_step_size(State& state) override {
    const auto g = state.get_min_norm_subgradient().array();
    max_abs_gradient_ = max_abs_gradient_.max(g.abs());
    abs_gradient_sum_ += g.abs();
    gradient_sum_ += g;
    reward_ = (reward_ - g * bet_).max(0.0);
    bet_ = -gradient_sum_ * (max_abs_gradient_ + reward_) /
           (max_abs_gradient_ * (abs_gradient_sum_ + max_abs_gradient_).max(100 * max_abs_gradient_));
    state.direction = start_ + bet_ - state.x.array();
    return 1;
  }
  std::string get_stall_cause() const override {
    return "CoinBetting reduces the gap only as 1 / sqrt(step count)";
  }

 private:
  Array start_;
  Array max_abs_gradient_;
  Array abs_gradient_sum_;
  Array gradient_sum_;
  Array reward_;
  Array bet_;
};

const bool has_coin_betting = Registry<StepRule>::add<CoinBetting>("CoinBetting");

}  // namespace
}  // namespace fastsgd
