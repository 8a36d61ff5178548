#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

// (f_B - f_B*) / (c |g|^2), capped (Loizou et al. 2021). Without `max_size`, the step can double once per
// epoch.
class Polyak final : public StepRule {
 public:
  Polyak(const Options& options, State&)
      : c_(options["c"]), optimum_(options["optimum"]), max_step_(options.find("max_size")) {}

  double compute_step_size(State& state) override {
    const double rate = state.compute_descent_rate(), suboptimality = state.evaluation.value - optimum_;
    if (!(rate > kMinDescentRate && suboptimality > 0))
      return 0;  // storing 0 would fix the cap at 0 permanently
    return step_ = std::min(suboptimality / (c_ * rate),
                            max_step_ ? *max_step_ : step_ * std::exp2(state.get_epoch_fraction()));
  }
  std::string get_stall_cause() const override {
    return "the Polyak step works only if the model can fit every row, which fastsgd.diagnose checks";
  }

 private:
  double c_;
  double optimum_;
  std::optional<double> max_step_;
  double step_ = 1;
};

const bool has_polyak = Registry<StepRule>::add<Polyak>("Polyak");

}  // namespace
}  // namespace fastsgd
