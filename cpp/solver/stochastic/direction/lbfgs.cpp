#include "linalg/lbfgs_memory.hpp"
#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

// Both gradients of a secant pair come from one batch, so that sampling noise does not enter the curvature
// estimate.
class Lbfgs final : public Direction {
 public:
  Lbfgs(const Options& options, State& state) : memory_(static_cast<size_t>(options["memory"])) {
    state.require_smoothness("LBFGS", true);
  }

  void compute_direction(State& state) override {
    const Vector& g = state.evaluation.gradient;
    state.direction = -memory_.apply(g, [&](const Vector& v) { return scale_ * v; });
    if (!memory_.empty() && g.dot(state.direction) < 0) return;
    memory_.clear();
    // With no curvature estimate, the step that takes the linearized objective to zero has the correct units.
    const double squared_norm = g.squaredNorm();
    state.direction = squared_norm > 0 ? Vector(-state.predict_decrease(squared_norm) / squared_norm * g) : g;
  }

  void update_secant_pair(const State& state, const SecantPair& secant) override {
    if (secant.step == 0) return memory_.clear();
    // s'Bs, where Bs = -step g.
    const double curvature = secant.s.dot(secant.y),
                 model_curvature = -secant.step * state.evaluation.gradient.dot(secant.s);
    if (!(curvature > 0.01 * model_curvature && curvature > 0)) return;
    scale_ = curvature / secant.y.squaredNorm();
    memory_.add(secant.s, secant.y);
  }
  bool is_scaled() const override { return true; }
  bool uses_secant_pairs() const override { return true; }

 private:
  LbfgsMemory memory_;
  double scale_ = 1;
};

const bool has_lbfgs = Registry<Direction>::add<Lbfgs>("LBFGS");

}  // namespace
}  // namespace fastsgd
