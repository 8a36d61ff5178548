#include "hessian/sampled_hessian.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "model/glm_objective.hpp"
#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

GlmEvaluator& require_glm_evaluator(Objective& objective) {
  if (auto* glm = dynamic_cast<GlmObjective*>(&objective)) return glm->model();
  throw std::invalid_argument(
      "solver: Newton needs the Hessian, but the objective provides only values and gradients. Use "
      "direction=LBFGS().");
}

// Solves (H + damping I) d = -g on the batch (Meng et al. 2020). The damping is proportional to 1 /
// sqrt(batch size).
class SubsampledNewton final : public Direction {
 public:
  SubsampledNewton(const Options& options, State& state)
      : model_(require_glm_evaluator(state.objective)), damping_(options["damping"]) {
    state.require_smoothness("Newton", true);
  }

  void compute_direction(State& state) override {
    if (initial_batch_size_ == 0) initial_batch_size_ = static_cast<double>(state.batch_size);
    const double damping = damping_ * std::sqrt(initial_batch_size_ / state.batch_size);
    if (damping > 0 && should_factorize(state.evaluation.batch)) {
      hessian_->rebuild(state.evaluation, {.ridge = damping});
      state.direction = -hessian_->solve(state.evaluation.gradient);
      return;
    }
    product_count_ = 0;
    const auto hessian_vector_product = [&](const Vector& v) -> Vector {
      ++product_count_;
      return multiply_hessian(model_, state.evaluation, 0, v) + damping * v;
    };
    state.direction = solve_conjugate_gradient(hessian_vector_product, std::identity{},
                                               state.evaluation.gradient, 1e-12, 1000)
                          .direction;
  }
  bool is_scaled() const override { return true; }

 private:
  static constexpr double kProductOverheadCycles = 3e3;

  bool should_factorize(const Batch& batch) {
    if (!hessian_) {
      const HessianStructure structure =
          choose_hessian_structure(model_, product_count_ * batch.size() / model_.rows());
      if (!structure.has_all_features || model_.layout().is_multinomial()) return false;
      hessian_.emplace(model_, structure).set_precision(Precision::full);
    }
    const HessianCosts costs = hessian_->get_costs();
    return batch.size() * costs.cycles_per_row + costs.factorization_cycles <
           product_count_ * (estimate_pass_cycles(model_, batch) + kProductOverheadCycles);
  }

  GlmEvaluator& model_;
  double damping_;
  double initial_batch_size_ = 0;
  double product_count_ = 0;  // Hessian-vector products in the last conjugate gradient solve
  std::optional<SampledHessian> hessian_;
};

const bool has_subsampled_newton = Registry<Direction>::add<SubsampledNewton>("Newton");

}  // namespace
}  // namespace fastsgd
