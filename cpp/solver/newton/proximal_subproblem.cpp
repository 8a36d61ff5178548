#include "solver/newton/proximal_subproblem.hpp"
#include "base/ranking.hpp"
#include "solver/subproblem/lasso.hpp"
#include "solver/subproblem/proximal_gradient.hpp"

namespace fastsgd {
namespace {

constexpr Index kMinEnteringFeatures = 100, kMaxEnteringFeatures = 4000;
// The first stage's penalty, as a fraction of the one that would keep every feature at 0, for up to 1,000
// rows.
constexpr double kFirstContinuationFraction = 0.03;
constexpr int kMaxStalledProximalSteps = 8;

// Adding one number to all of a feature's softmax coefficients changes only the penalty. This adds the best.
void center_classes(Eigen::Ref<Eigen::RowVectorXd> w, double l1, double l2) {
  Array sorted = w;
  std::ranges::sort(sorted);
  const Index classes = w.size();
  const double mean = sorted.mean();
  // The penalty's derivative in the shift, just above the i-th value.
  const auto compute_derivative = [&](Index i, double shift) {
    return l1 * (2 * (i + 1) - classes) + l2 * classes * (shift - mean);
  };
  Index i = 0;
  while (i + 1 < classes && compute_derivative(i, sorted[i]) < 0) ++i;
  if (l2 == 0 && compute_derivative(i, 0) == 0)
    return void(w.array() -= std::clamp(0.0, sorted[i], sorted[i + 1]));
  w.array() -= i > 0 && compute_derivative(i - 1, sorted[i]) > 0
                   ? mean - l1 * (2 * i - classes) / (l2 * classes)
                   : sorted[i];
}

}  // namespace

ProximalSubproblem::ProximalSubproblem(NewtonState& state, bool is_warm)
    : state_(state), penalty_(state.problem.penalty()) {
  const double size = static_cast<double>(state.layout.dimension());
  state.is_small_problem =
      !state.costs.is_latency_bound &&
      size * size * (0.04 * state.costs.row_count + 0.1 * size) + state.costs.get_pass_cycles() <
          kSmallProblemCycles;
  if (!is_warm && 2 * state.layout.feature_count > state.costs.row_count) continuation_factor_ = kInfinity;
}

bool ProximalSubproblem::should_grow_batch() const {
  const Evaluation& evaluation = state_.current;
  return state_.step_count >= 4 ||
         (state_.step_count > 0 &&
          state_.decrement < 10 * evaluation.value * matrix_indices_.size() / evaluation.batch.size());
}

void ProximalSubproblem::start_batch(bool) {
  failed_certificate_count_ = 0;
  matrix_.resize(0, 0);
  if (continuation_factor_ < kInfinity) return;
  const Array& strengths = penalty_.proximal().strengths();
  const double max_factor =
      (strengths > 0)
          .select(penalty_.proximal().compute_dual_norms(state_.current.gradient) / strengths, 0.0)
          .maxCoeff();
  continuation_factor_ =
      std::max(1.0, kFirstContinuationFraction * max_factor * std::min(1.0, 1000.0 / state_.costs.row_count));
}

void ProximalSubproblem::update_ridge(const Array& change) {
  failed_certificate_count_ = poor_step_count_ = 0;
  required_accuracy_ = 0;
  sample_factor_ = std::max(1.0, sample_factor_ / 2);
  for (Index c = 0; c < matrix_.rows(); ++c)
    matrix_(c, c) += change[matrix_indices_[c] / state_.layout.output_count];
}

// Ascending, with the intercept last.
std::vector<Index> ProximalSubproblem::choose_working_set(const Array& dual_norms) const {
  const Index d = state_.layout.feature_count;
  const Array& metric = state_.oracle.get_feature_metric();
  const bool has_one_output = state_.layout.output_count == 1;
  std::vector<Index> features;
  std::vector<std::pair<double, Index>> candidates;
  for (Index j = 0; j < d; ++j) {
    const double strength = get_strength(j), norm = dual_norms[j];
    if ((has_one_output ? state_.x[j] != 0 : !is_zero(j)) || strength == 0 || d <= kMinEnteringFeatures) {
      features.push_back(j);
    } else if (norm > kNearViolationFraction * strength) {
      candidates.emplace_back((strength - norm) * (norm > strength ? std::sqrt(metric[j]) : 1 / strength), j);
    }
  }
  const Index capacity =
      std::max<Index>(std::ssize(features), std::clamp<Index>(std::min(d, state_.costs.row_count) / 10,
                                                              kMinEnteringFeatures, kMaxEnteringFeatures));
  for (const Index j : select_lowest_scores(std::move(candidates), capacity)) features.push_back(j);
  std::ranges::sort(features);
  features.push_back(d);
  return features;
}

SampleSize ProximalSubproblem::get_sample_size(double block_size) const {
  if (state_.is_small_problem) return {};
  return {.min_row_count = 15 * block_size,
          .max_cycles = 0.5 * state_.costs.get_pass_cycles(),
          .factor = sample_factor_ * std::sqrt(state_.get_batch_fraction())};
}

// Compares a few factorizations with some dozens of products through the columns.
bool ProximalSubproblem::prefers_matrix(Index feature_count) const {
  const CostModel& costs = state_.costs;
  const double outputs = static_cast<double>(state_.layout.output_count), size = feature_count * outputs;
  if (size > costs.max_matrix_size) return false;
  const double entries =
      costs.entries_per_row *
      std::min(1.0, (costs.is_sparse ? 10.0 : 1.0) * feature_count / state_.layout.feature_count);
  const double gram_cycles = std::min<double>(costs.row_count, 30.0 * feature_count) * outputs *
                             std::min(entries * entries, 0.04 * feature_count * feature_count);
  const double budget_factor =
      state_.step_count > 25 ? 100 : 1;  // slow progress means that exact solves are needed
  return costs.is_latency_bound ||
         gram_cycles + 0.1 * size * size * size <=
             budget_factor * (kSmallProblemCycles + 100 * costs.row_count * entries * outputs);
}

void ProximalSubproblem::build_matrix(const std::vector<Index>& features) {
  const Evaluation& evaluation = state_.current;
  AssembledHessian hessian =
      state_.oracle.assemble_hessian(evaluation, std::span(features).first(features.size() - 1),
                                     {get_sample_size(features.size()),
                                      {state_.curvature_floor},
                                      state_.get_damping(),
                                      state_.random.next_bits()});
  matrix_ = std::move(hessian.matrix);
  matrix_passes_ = hessian.cycles / (evaluation.batch.size() * state_.costs.cycles_per_row);
  matrix_features_ = features;
  matrix_indices_.clear();
  for (Index k = 0; k < state_.layout.output_count; ++k) {
    for (const Index j : features) matrix_indices_.push_back(j * state_.layout.output_count + k);
  }
}

// A BFGS update lets the matrix serve for another step.
void ProximalSubproblem::update_matrix(double step_size) {
  const std::span<const Index> indices = matrix_indices_;
  const Vector s = step_size * state_.direction(indices),
               y = state_.current.gradient(indices) - state_.trial.gradient(indices);
  const Vector product = matrix_ * s;
  const double expected = s.dot(product), observed = s.dot(y);
  if (!(observed > 0.1 * expected && expected > 0)) return;
  for (Index c = 0; c < s.size(); ++c)
    matrix_.col(c) += y[c] / observed * y - product[c] / expected * product;
}

void ProximalSubproblem::solve_with_matrix(const std::vector<Index>& features, const Array& dual_norms,
                                           Vector& target) {
  const auto is_covered = [&](Index j) {
    return std::ranges::binary_search(matrix_features_, j) ||
           (is_zero(j) && dual_norms[j] <= get_strength(j));
  };
  if (matrix_.size() == 0 || !std::ranges::all_of(features, is_covered)) build_matrix(features);
  const std::span<const Index> indices = matrix_indices_;  // Eigen would copy a vector of indices
  if (penalty_.proximal().is_l1()) {
    const Array strengths = Array::NullaryExpr(
        indices.size(), [&](Index c) { return get_strength(indices[c] / state_.layout.output_count); });
    target(indices) = solve_lasso(matrix_, state_.current.gradient(indices), strengths, state_.x(indices),
                                  1e-4, state_.oracle.executor())
                          .matrix();
    return;
  }
  const auto multiply = [&](const Vector& v) {
    Vector product = Vector::Zero(v.size());
    product(indices) = Vector(matrix_ * Vector(v(indices)));
    return product;
  };
  solve_with_products(matrix_features_, multiply, 1e-6, 5000, target);
}

void ProximalSubproblem::solve_with_products(std::span<const Index> features,
                                             std::function<Vector(const Vector&)> multiply,
                                             double relative_tolerance, int max_products, Vector& target) {
  Array step_factors = Array::Zero(state_.layout.feature_count + 1);
  step_factors(features) = state_.oracle.get_feature_metric()(features);
  step_factors.tail(1) *= state_.layout.fits_intercept;
  target = solve_by_proximal_gradient({state_.x, state_.current.gradient, std::move(multiply), penalty_,
                                       continuation_factor_, std::move(step_factors)},
                                      relative_tolerance, max_products, state_.oracle.executor());
}

void ProximalSubproblem::solve_with_columns(GlmEvaluator& model, const std::vector<Index>& features,
                                            double allowed_gap, Vector& target) {
  if (!column_lasso_) column_lasso_.emplace(model);
  uses_exact_loss_ = poor_step_count_ < 2;
  const double relative_decrement =
      state_.decrement >= 0 ? state_.decrement / state_.current.value : kInfinity;
  expects_certificate_ = column_lasso_->solve(
      {state_.x, state_.current, std::span(features).first(features.size() - 1), continuation_factor_,
       state_.curvature_floor, relative_decrement, uses_exact_loss_,
       std::clamp(std::max(std::sqrt(relative_decrement), required_accuracy_), 1e-4, 1.0), allowed_gap},
      target);
}

PenaltyChange ProximalSubproblem::compute_direction(double tol, bool) {
  const Evaluation& evaluation = state_.current;
  const ProximalPenalty& proximal = penalty_.proximal();
  previous_decrement_ = state_.step_count > 0 ? state_.decrement : kInfinity;
  had_current_matrix_ = matrix_.size() == 0;
  uses_exact_loss_ = expects_certificate_ = false;
  const Array dual_norms = proximal.compute_dual_norms(evaluation.gradient);
  const std::vector<Index> working_set = choose_working_set(dual_norms);
  const bool uses_matrix = !evaluation.batch.is_full() || prefers_matrix(std::ssize(working_set));
  if (!uses_matrix) matrix_.resize(0, 0);
  Vector& target = state_.direction = state_.x;
  if (uses_matrix) {
    solve_with_matrix(working_set, dual_norms, target);
  } else if (GlmEvaluator* model = state_.oracle.get_local_evaluator(); model && proximal.is_l1()) {
    solve_with_columns(*model, working_set, tol * state_.estimate_scale(tol), target);
  } else {
    solve_with_products(
        working_set,
        [&](const Vector& v) {
          return state_.oracle.multiply_hessian(evaluation, state_.curvature_floor, v);
        },
        1e-3, 250, target);
  }

  const std::vector<Index>& features = uses_matrix ? matrix_features_ : working_set;
  if (state_.layout.is_multinomial() && proximal.is_l1()) {
    for (const Index j : features) {
      auto row = state_.layout.as_matrix(target).row(j);
      if (get_strength(j) > 0 && !row.isZero(0))
        center_classes(row, get_strength(j), penalty_.quadratic().strengths()[j]);
    }
  }
  const double change = continuation_factor_ * proximal.compute_change(state_.x, target, features);
  state_.problem.project(target);
  state_.direction -= state_.x;
  state_.decrement = -evaluation.gradient.dot(state_.direction) - change;
  return {change, continuation_factor_};
}

double ProximalSubproblem::observe_step(const StepOutcome& outcome) {
  const double step_size = outcome.step_size, contraction = state_.decrement / previous_decrement_;
  poor_step_count_ +=
      uses_exact_loss_ &&
      (step_size < 1 || (state_.step_count > 4 && !expects_certificate_ && !(contraction < 0.5)));
  const bool is_near_minimum = state_.decrement < 3e-3 * outcome.previous_value;
  const bool is_rebuild_free = state_.is_small_problem || state_.costs.is_latency_bound;
  if (is_near_minimum && step_size > 0.5 && contraction < std::clamp(0.1 * matrix_passes_, 0.02, 0.25) &&
      !is_rebuild_free && matrix_.size() > 0) {
    update_matrix(step_size);
  } else {
    if (state_.current.batch.is_full() && (is_near_minimum || step_size < 0.5))
      sample_factor_ = std::min(1e9, 2 * sample_factor_);
    matrix_.resize(0, 0);
  }
  if (continuation_factor_ > 1) {
    const double stage_value =
        state_.current.value + (continuation_factor_ - 1) * penalty_.proximal().evaluate(state_.x).sum();
    if (step_size == 0 || state_.step_count >= 8 || state_.decrement < 0.3 * stage_value) {
      continuation_factor_ = std::max(1.0, continuation_factor_ / 4);
      state_.reset_counters();
    }
  }
  return contraction;
}

void ProximalSubproblem::assess_convergence(const StepOutcome& outcome, double tol,
                                            IterationSummary& summary) {
  const double next_decrement = state_.decrement * std::clamp(outcome.contraction, 0.03, 1.0);
  const bool has_true_loss_failed =
      uses_exact_loss_ && outcome.is_stalled;  // the quadratic model is tried next
  poor_step_count_ += has_true_loss_failed;
  summary.at_round_off =
      !has_true_loss_failed && (next_decrement <= kDecrementRoundOff * state_.estimate_scale(1e-10) ||
                                (outcome.is_stalled && had_current_matrix_));
  const double allowed_gap =
      state_.is_small_problem && state_.step_count < 50 ? 0 : tol * state_.estimate_scale(tol);
  summary.requests_certificate =
      summary.at_round_off || (outcome.step_size == 1 &&
                               (next_decrement <= allowed_gap || (expects_certificate_ && allowed_gap > 0)));
}

bool ProximalSubproblem::try_recover_from_stall(const StepOutcome&, int stalled_step_count) {
  return stalled_step_count < kMaxStalledProximalSteps;
}

Certificate ProximalSubproblem::certify(double tol, bool is_final_iteration) {
  LossOracle& oracle = state_.oracle;
  if (state_.costs.is_latency_bound)
    return state_.certify(oracle.make_hessian(oracle.choose_hessian_structure(0)).get(), tol, true);
  const Certificate penalty_bound = state_.certify(nullptr, tol, is_final_iteration);
  if (penalty_bound.converged || penalty_bound.has_no_minimum()) return penalty_bound;
  // The penalty's duality gap decreases as the square root of the decrement.
  required_accuracy_ =
      std::min(0.03, 0.3 * std::pow(tol * state_.current.value / state_.certifier.get_estimated_gap(), 2));
  // That gap needs a gradient far smaller than the penalty's strengths. The Newton step's does not, but needs
  // every feature.
  const int failures = ++failed_certificate_count_;
  const HessianStructure structure =
      oracle.choose_hessian_structure(is_final_iteration || state_.stalled_step_count > 0 ? 3000
                                      : was_hessian_singular_ && failures < 6 ? 0
                                                                              : 0.3 * failures * failures);
  if (state_.layout.is_wide(state_.costs.row_count) || !structure.is_full(state_.layout))
    return penalty_bound;
  const std::unique_ptr<HessianFactorization> hessian = oracle.make_hessian(structure);
  SampleSize sample_size = get_sample_size(hessian->get_costs().block_size);
  sample_size.factor *= failures;
  Certificate newton_bound;
  do {
    hessian->rebuild(state_.current, {sample_size, {1e-8}, 0, state_.random.next_bits()});
    newton_bound = state_.certify(hessian.get(), tol, false);
    was_hessian_singular_ = !newton_bound.converged && hessian->is_singular();
  } while (is_final_iteration && was_hessian_singular_ && hessian->increase_precision());
  return newton_bound.gap < penalty_bound.gap || newton_bound.has_no_minimum() ? newton_bound : penalty_bound;
}

}  // namespace fastsgd
