#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

class Schedule : public StepRule {
 public:
  bool is_schedule() const override { return true; }

 protected:
  explicit Schedule(std::optional<double> scale) : scale_(scale) {}
  double get_scale(State& state) const { return scale_ ? *scale_ : state.compute_default_step(); }

  std::optional<double> scale_;
};

class Constant final : public Schedule {
 public:
  Constant(const Options& options, State&) : Schedule(options.find("size")) {}
  double compute_step_size(State& state) override { return get_scale(state); }
  std::string get_stall_cause() const override {
    return "a constant step on a fixed batch stops at a noise floor";
  }
};

class InverseSqrt final : public Schedule {
 public:
  InverseSqrt(const Options& options, State&) : Schedule(options.find("scale")), power_(options["power"]) {}
  double compute_step_size(State& state) override {
    const double k = static_cast<double>(state.iteration);
    return get_scale(state) / (power_ == 0.5 ? std::sqrt(k) : std::pow(k, power_));
  }

 private:
  double power_;
};

// scale / (k + delay). The default is 1 / (mu k + L), which cannot diverge as 1 / (mu k) does.
class Inverse final : public Schedule {
 public:
  Inverse(const Options& options, State& state)
      : Schedule(options.find("scale")), delay_(options.find("delay")) {
    if (scale_) {
      delay_ = delay_.value_or(0);
      return;
    }
    if (scale_ = 1 / state.objective.get_penalty_convexity(); std::isinf(*scale_)) {
      throw std::invalid_argument(
          "solver: the step 1 / (mu k) takes mu from the L2 penalty, and there is none. "
          "Set alpha above 0, or give Inverse a scale.");
    }
    // The penalty corrects the very large first steps in w, but the intercept is unpenalized.
    state.max_intercept_step = 1 / state.objective.get_intercept_smoothness();
  }
  double compute_step_size(State& state) override {
    return *scale_ / (state.iteration + (delay_ ? *delay_ : *scale_ / state.compute_default_step()));
  }

 private:
  std::optional<double> delay_;
};

// Halves the step size when the epoch's mean objective has not improved on its best by a relative `threshold`
// for `max_stalled_epochs_` epochs.
class HalveOnStall final : public Schedule {
 public:
  HalveOnStall(const Options& options, State&)
      : Schedule(options.find("size")),
        max_stalled_epochs_(options["patience"]),
        threshold_(options["threshold"]) {}
  double compute_step_size(State& state) override { return factor_ * get_scale(state); }
  void end_epoch(double objective) override {
    stalled_epoch_count_ = objective < best_objective_ * (1 - threshold_) ? 0 : stalled_epoch_count_ + 1;
    best_objective_ = std::min(best_objective_, objective);
    if (stalled_epoch_count_ < max_stalled_epochs_) return;
    factor_ /= 2;
    stalled_epoch_count_ = 0;
  }
  std::string get_stall_cause() const override {
    return "slow progress made HalveOnStall reduce the step size to nearly 0, as with badly scaled features";
  }

 private:
  double max_stalled_epochs_;
  double threshold_;
  double factor_ = 1;
  double best_objective_ = kInfinity;
  int stalled_epoch_count_ = 0;
};

const bool has_schedules =
    Registry<StepRule>::add<Constant>("Constant") && Registry<StepRule>::add<InverseSqrt>("InverseSqrt") &&
    Registry<StepRule>::add<Inverse>("Inverse") && Registry<StepRule>::add<HalveOnStall>("HalveOnStall");

}  // namespace
}  // namespace fastsgd
