#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

// v <- b v - a g and w <- w + v. Nesterov's form takes g at w + b v.
template <bool kLooksAhead>
class Momentum final : public Direction {
 public:
  Momentum(const Options& options, State& state)
      : momentum_(options["momentum"]), velocity_(Vector::Zero(state.x.size())) {}

  void look_ahead(State& state) override {
    previous_x_ = state.x;
    if (kLooksAhead) state.x += momentum_ * velocity_;
  }
  void apply_step(State& state, double step) override {
    if (!kLooksAhead) state.x += momentum_ * velocity_;
    Direction::apply_step(state, step);
    velocity_ = state.x - previous_x_;
  }
  // Momentum multiplies the noise floor by 1 / (1 - b).
  double compute_default_step(State& state) const override {
    return Direction::compute_default_step(state) * (state.get_batch_fraction() < 1 ? 1 - momentum_ : 1);
  }

 private:
  double momentum_;
  Vector velocity_;
  Vector previous_x_;
};

// Acceleration under the strong growth condition E |g|^2 <= rho |grad f|^2 (Vaswani, Bach and Schmidt 2019).
// The true rho is unknown and usually pessimistic. So unless `rho` is given, the batch's rho starts at 2 L(m)
// / L, and doubles, with a restart, whenever the objective increases.
class Accelerated final : public Direction {
 public:
  Accelerated(const Options& options, State& state)
      : rho_(options.find("rho")), mu_(options["mu"]), v_(state.x) {}

  void look_ahead(State& state) override {
    if (std::exchange(has_objective_increased_, false) && !rho_) {
      rho_factor_ *= 2;
      v_ = state.x;
      r_ = 0;
    }
    const double rho = compute_batch_rho(state);
    double t;
    if (mu_ > 0) {
      r_ = std::sqrt(state.objective.get_smoothness() / mu_);
      q_ = 1 / (r_ * rho);
      t = q_ / (1 + q_);
    } else {
      r_ = (1 / rho + std::sqrt(1 / (rho * rho) + 4 * r_ * r_)) / 2;
      t = 1 / (rho * r_);
    }
    state.x += t * (v_ - state.x);
  }
  void apply_step(State& state, double step) override {
    v_ += q_ * (state.x - v_) - r_ * state.x;
    Direction::apply_step(state, step);
    v_ += r_ * state.x;
  }
  void end_epoch(double objective) override {
    has_objective_increased_ = objective > std::exchange(last_objective_, objective);
  }
  double compute_default_step(State& state) const override {
    return 1 / (compute_batch_rho(state) * state.objective.get_smoothness());
  }

 private:
  double compute_batch_rho(State& state) const {
    if (state.get_batch_fraction() == 1) return 1;
    return rho_ ? 1 + (*rho_ - 1) / state.batch_size
                : rho_factor_ / (Direction::compute_default_step(state) * state.objective.get_smoothness());
  }

  std::optional<double> rho_;  // of one row
  double mu_;
  Vector v_;
  double q_ = 0;
  double r_ = 0;
  double rho_factor_ = 2;
  double last_objective_ = kInfinity;
  bool has_objective_increased_ = false;
};

std::unique_ptr<Direction> make_nesterov(const Options& options, State& state) {
  if (options.find("momentum")) return std::make_unique<Momentum<true>>(options, state);
  return std::make_unique<Accelerated>(options, state);
}

const bool has_momentum = Registry<Direction>::add<Momentum<false>>("HeavyBall") &&
                          Registry<Direction>::add("Nesterov", make_nesterov);

}  // namespace
}  // namespace fastsgd
