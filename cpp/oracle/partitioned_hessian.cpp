#include "oracle/partitioned_hessian.hpp"
#include "certificate/iterative_dual_system.hpp"

namespace fastsgd {
namespace {

using Kind = PartitionRequest::Kind;

// 1 for each coordinate that is fitted.
Array make_fitted_mask(const ParameterLayout& layout) {
  Array mask = Array::Ones(layout.dimension());
  mask.tail(layout.output_count) = layout.fits_intercept;
  return mask;
}

// Coordinates that a proximal penalty holds at 0 stay out of the system, as do those of a diagonal Hessian
// that have no curvature. Their dual constraints are checked after each step.
class PartitionedDualSystem final : public DualSystem {
 public:
  PartitionedDualSystem(PartitionedOracle& oracle, const Evaluation& evaluation)
      : oracle_(oracle),
        evaluation_(evaluation),
        snapshot_(*evaluation.hessian),
        mask_(make_fitted_mask(oracle.problem().layout())),
        hessian_(oracle) {
    const Penalty& penalty = oracle.problem().penalty();
    const Vector subgradient = penalty.compute_min_norm_subgradient(snapshot_.x, evaluation.gradient);
    for (Index index = 0; index < mask_.size(); ++index) {
      if (penalty.proximal().strengths()[index / penalty.layout().output_count] > 0 &&
          snapshot_.x[index] == 0 && subgradient[index] == 0)
        mask_[index] = 0;
    }
    if (snapshot_.matrix.cols() == 1) {
      mask_ *= (snapshot_.matrix.array() > 0).cast<double>();
      iterative_.emplace(IterativeDualSystem::Operations{
                             [this](const Vector& v) -> Vector {
                               return mask_ * oracle_.multiply_hessian(evaluation_, 0, v).array();
                             },
                             [this](const Vector& v) { return hessian_.solve(v); },
                             {},
                             [this] { return has_dominant_rows(); }},
                         evaluation.value);
    }
    hessian_.factor(evaluation, mask_);
  }

  Vector solve(const Vector& gradient) override {
    return iterative_ ? iterative_->solve(gradient) : hessian_.solve(gradient);
  }

  DualCorrection apply(const Vector& step) override {
    last_step_ = step;
    const Vector response =
        oracle_.send_request({Kind::dual_correction, snapshot_.x, step, snapshot_.curvature_floor,
                              get_hessian_features(oracle_), infeasible_steps_});
    const Vector product = response.tail(step.size());
    const Vector subgradient =
        oracle_.problem().penalty().compute_min_norm_subgradient(snapshot_.x, evaluation_.gradient + product);
    const bool is_feasible = (mask_ > 0 || subgradient.array() == 0).all();
    // No row is drawn with a probability under 1 / row_count.
    return {mask_ * product.array(), Array::Constant(1, is_feasible ? response[0] : kInfinity), response[1],
            iterative_ ? 2.0 : oracle_.get_costs().row_count};
  }

  bool exclude_infeasible_rows() override {
    if (iterative_ || infeasible_steps_.size() == kMaxExclusions) return false;
    infeasible_steps_.push_back(last_step_);
    hessian_.factor(request_evaluation(oracle_, snapshot_.x, snapshot_.curvature_floor, infeasible_steps_),
                    mask_);
    return true;
  }

  bool is_solution_reliable(const Vector& gradient) override {
    if (iterative_) return iterative_->is_solution_reliable(gradient);
    if (!hessian_.has_null_space()) return true;
    // The excluded rows may be far along an asymptote, where their gradient is below round-off.
    if (oracle_.problem().may_lack_minimum() && !infeasible_steps_.empty()) return false;
    return !hessian_.has_null_space_component(gradient) && !has_dominant_rows();
  }

 private:
  static constexpr size_t kMaxExclusions = 3;  // each takes two rounds

  bool has_dominant_rows() { return oracle_.send_request({Kind::dominant_rows})[0] > 0; }

  PartitionedOracle& oracle_;
  const Evaluation& evaluation_;
  const HessianSnapshot& snapshot_;
  Array mask_;
  PartitionedHessian hessian_;
  std::optional<IterativeDualSystem> iterative_;
  std::vector<Vector> infeasible_steps_;
  Vector last_step_;
};

}  // namespace

void PartitionedHessian::rebuild(const Evaluation& evaluation, const HessianOptions& options) {
  const Array mask = make_fitted_mask(oracle_.problem().layout());
  // A second rebuild at one point follows a failed step, which has raised the curvature floor.
  const double curvature_floor = options.filter.curvature_floor;
  if (!snapshot_ || snapshot_->x != evaluation.hessian->x) return factor(evaluation, mask);
  if (curvature_floor > snapshot_->curvature_floor)
    factor(request_evaluation(oracle_, evaluation.hessian->x, curvature_floor, {}), mask);
}

void PartitionedHessian::factor(const Evaluation& evaluation, const Array& mask) {
  snapshot_ = evaluation.hessian;
  mask_ = mask;
  round_off_ = 1e-25 * mask.size() * evaluation.value;
  const ColMajorMatrix& matrix = snapshot_->matrix;
  if (matrix.cols() == 1) {
    inverse_diagonal_ = (matrix.array() > 0).select(matrix.array().inverse(), 0.0);
    return;
  }
  factor_.emplace(matrix.rows());
  factor_->matrix() = mask.matrix().asDiagonal() * matrix * mask.matrix().asDiagonal();
  factor_->matrix().diagonal().array() += 1 - mask;
  factor_->factor(Array::Ones(matrix.rows()), &oracle_.executor());
  is_singular_ = factor_->is_singular() || factor_->is_zero_column().any();
}

Vector PartitionedHessian::solve(const Vector& gradient) {
  if (!factor_) return mask_ * inverse_diagonal_ * gradient.array();
  return mask_ * factor_->solve(gradient, is_singular_ ? round_off_ : 0).array();
}

bool PartitionedHessian::has_null_space_component(const Vector& gradient) const {
  return factor_ &&
         !(factor_->compute_null_component(gradient.array() / factor_->sqrt_diagonal()).squaredNorm() <=
           round_off_);
}

std::unique_ptr<DualSystem> make_partitioned_dual_system(PartitionedOracle& oracle,
                                                         const Evaluation& evaluation) {
  return std::make_unique<PartitionedDualSystem>(oracle, evaluation);
}

}  // namespace fastsgd
