#include "selection/minimizer_factory.hpp"
#include "model/smoothness.hpp"
#include "selection/tuning_constants.hpp"
#include "solver/composite/augmented_lagrangian.hpp"
#include "solver/composite/fallback_minimizer.hpp"
#include "solver/composite/one_vs_rest.hpp"
#include "solver/composite/outlier_relaxation.hpp"
#include "solver/composite/row_space.hpp"
#include "solver/dual/dual_ascent.hpp"
#include "solver/newton/smooth_subproblem.hpp"
#include "solver/stochastic/composed_callback.hpp"
#include "solver/stochastic/growing_lbfgs.hpp"

namespace fastsgd {
namespace {

ProblemSummary summarize_problem(LossOracle& oracle, bool is_warm, bool is_user_start) {
  const CostModel costs = oracle.get_costs();
  const Penalty& penalty = oracle.problem().penalty();
  GlmEvaluator* const model = oracle.get_local_evaluator();
  return {.layout = penalty.layout(),
          .row_count = costs.row_count,
          .entries_per_row = costs.entries_per_row,
          .thread_count = oracle.executor().choose_task_count(costs.get_pass_cycles()),
          .is_sparse = costs.is_sparse,
          .is_nonsmooth = oracle.problem().loss().traits().is_nonsmooth,
          .is_in_memory = model && !model->data().matrix().is_on_disk(),
          .has_dual = model && !penalty.has_proximal_term() && !penalty.has_unpenalized_features() &&
                      penalty.get_dual_metric().allFinite(),
          .is_warm = is_warm,
          .is_user_start = is_user_start,
          .row_space_passes = model ? RowSpace::estimate_pass_count(*model) : kInfinity,
          .can_factor_hessian =
              [&oracle, costs](bool is_nonsmooth) {
                return oracle
                    .choose_hessian_structure(is_nonsmooth ? kMaxNonsmoothFactorizationPasses
                                                           : get_max_factorization_passes(costs.is_sparse))
                    .has_all_features;
              },
          .estimate_row_condition = [model] { return estimate_row_condition(*model); },
          .has_schur_complement = [&oracle] { return oracle.make_hessian({false, false, true}) != nullptr; }};
}

OneVsRest::Grouping choose_single_class_grouping(LossOracle& oracle) {
  const ProblemSummary summary = summarize_problem(oracle, false, false);
  return {summary.layout.output_count, should_run_classes_concurrently(summary), true};
}

// Newton's method in the form that the loss and the penalty need. It does not depend on conditioning.
std::unique_ptr<Minimizer> make_column_space_minimizer(LossOracle& oracle, Vector start, bool is_warm,
                                                       std::uint64_t seed) {
  const GlmProblem& problem = oracle.problem();
  const bool is_nonsmooth = problem.loss().traits().is_nonsmooth;
  GlmEvaluator* const model = oracle.get_local_evaluator();
  if (is_nonsmooth && !model) throw std::invalid_argument("a nonsmooth loss needs its rows in memory");
  if (problem.layout().problem_count == 1) {
    if (is_nonsmooth) return std::make_unique<AugmentedLagrangian>(*model, start, is_warm, seed);
    return std::make_unique<NewtonMinimizer>(oracle, std::move(start), is_warm, seed);
  }
  const auto make_one_vs_rest = [&oracle, seed](Vector last_point, bool is_warm) {
    return std::make_unique<OneVsRest>(oracle, std::move(last_point), choose_single_class_grouping(oracle),
                                       [=](LossOracle& one_class, Vector class_start) {
                                         return make_column_space_minimizer(one_class, std::move(class_start),
                                                                            is_warm, seed);
                                       });
  };
  if (is_nonsmooth || problem.penalty().has_proximal_term() || !model)
    return make_one_vs_rest(std::move(start), is_warm);
  // Classes that share a step read X once, but the slowest delays the others.
  return std::make_unique<FallbackMinimizer>(
      std::make_unique<NewtonMinimizer>(oracle, std::move(start), is_warm, seed),
      [=](Vector last_point) { return make_one_vs_rest(std::move(last_point), true); });
}

// For a plan of the column space, the row space, or one and then the other.
std::unique_ptr<Minimizer> make_newton_stages(LossOracle& oracle, std::span<const SolverStage> plan,
                                              Vector start, bool is_warm, std::uint64_t seed) {
  const auto make_row_space = [&oracle, seed](const Vector&) {
    return std::make_unique<RowSpace>(
        *oracle.get_local_evaluator(), [seed](LossOracle& reduced, Vector last_point) {
          return make_column_space_minimizer(reduced, std::move(last_point), false, seed);
        });
  };
  if (plan[0].route == Route::row_space) return make_row_space(start);
  const double max_rows =
      oracle.work_counter().get_row_count() + plan[0].max_passes * oracle.get_costs().row_count;
  std::unique_ptr<Minimizer> first = make_column_space_minimizer(oracle, std::move(start), is_warm, seed);
  if (plan.size() == 1) return first;
  return std::make_unique<FallbackMinimizer>(
      std::move(first), make_row_space,
      [&oracle, max_rows](const IterationRequest&, const IterationSummary& summary) {
        return FallbackMinimizer::has_failed(summary) || oracle.work_counter().get_row_count() > max_rows;
      });
}

// X is searched for outliers only once a minimizer has stalled, so other fits do not pay for the search.
std::unique_ptr<Minimizer> add_outlier_fallback(LossOracle& oracle, std::unique_ptr<Minimizer> minimizer,
                                                std::uint64_t seed) {
  const auto make_relaxation = [seed](LossOracle& one_problem, Vector start) -> std::unique_ptr<Minimizer> {
    return std::make_unique<OutlierRelaxation>(
        one_problem, std::move(start), [seed](LossOracle& relaxed, Vector last_point) {
          return make_newton_stages(relaxed, select_solver_plan(summarize_problem(relaxed, true, false)),
                                    std::move(last_point), true, seed);
        });
  };
  return std::make_unique<FallbackMinimizer>(
      std::move(minimizer),
      [&oracle, make_relaxation](Vector last_point) {
        return oracle.problem().layout().problem_count == 1
                   ? make_relaxation(oracle, std::move(last_point))
                   : std::make_unique<OneVsRest>(oracle, std::move(last_point),
                                                 choose_single_class_grouping(oracle), make_relaxation);
      },
      [&oracle, has_searched = std::make_shared<bool>(),
       detector = StallDetector(kMaxEpochsBeforeOutlierSearch, oracle.get_costs().row_count)](
          const IterationRequest& request, const IterationSummary& summary) mutable {
        return detector.has_stalled(request, summary) && !std::exchange(*has_searched, true) &&
               oracle.make_relaxation();
      });
}

// For a plan that starts with dual ascent.
std::unique_ptr<Minimizer> make_dual_ascent_stages(LossOracle& oracle, const std::vector<SolverStage>& plan,
                                                   std::uint64_t seed) {
  GlmEvaluator& model = *oracle.get_local_evaluator();
  return std::make_unique<FallbackMinimizer>(
      std::make_unique<DualAscent>(model, plan[0].max_passes, seed),
      [&oracle, &model, plan, seed](const Vector& last_point) {
        Vector shrunk = shrink_toward_null(model, last_point);
        const bool has_improved = shrunk != oracle.get_null_point();
        return add_outlier_fallback(
            oracle,
            make_newton_stages(oracle, std::span(plan).subspan(1), std::move(shrunk), has_improved, seed),
            seed);
      });
}

}  // namespace

std::unique_ptr<Minimizer> make_auto_minimizer(LossOracle& oracle, Vector start, bool is_warm,
                                               std::uint64_t seed, std::optional<Route> forced_route) {
  oracle.problem().project(start);
  // Under a log link, a poor start can overflow, or be so far up the exponential that each step lowers a
  // predictor by only 1.
  // On a cluster, each trial that recovers from a poor start is a round.
  const bool is_latency_bound = oracle.get_costs().is_latency_bound;
  if (is_warm && (is_latency_bound || oracle.problem().loss().traits().has_log_link())) {
    Vector null_point = oracle.get_null_point();
    is_warm = oracle.compute_values(start).sum() <= (is_latency_bound
                                                         ? oracle.estimate_null_objective().sum()
                                                         : 10 * oracle.compute_values(null_point).sum());
    if (!is_warm) start = std::move(null_point);
  }
  const ProblemSummary summary = summarize_problem(oracle, is_warm, is_warm);
  const std::vector<SolverStage> plan =
      forced_route ? force_solver_plan(summary, *forced_route) : select_solver_plan(summary);
  if (plan[0].route != Route::dual_ascent)
    return add_outlier_fallback(oracle, make_newton_stages(oracle, plan, std::move(start), is_warm, seed),
                                seed);

  if (const Index group_count = choose_dual_ascent_group_count(summary); group_count > 1) {
    return std::make_unique<OneVsRest>(
        oracle, std::move(start), OneVsRest::Grouping{group_count, true, false},
        [=](LossOracle& group, const Vector&) { return make_dual_ascent_stages(group, plan, seed); });
  }

  return make_dual_ascent_stages(oracle, plan, seed);
}

// L-BFGS overfits a batch that has too few rows for the parameters. Many small steps, with a size for each
// coordinate, then get near the minimum several times sooner.
std::unique_ptr<Minimizer> make_auto_minimizer(CallbackObjective& objective, const Vector& start,
                                               std::uint64_t seed) {
  const Index n = objective.rows();
  if (n < kMinRowsForSmallSteps ||
      objective.dimension() < std::max(n / kMaxRowsPerParameterForSmallSteps, kMinParametersForSmallSteps))
    return std::make_unique<GrowingLbfgs>(objective, start, seed);
  const auto make_prodigy = [](State& state) {
    return Registry<StepRule>::make("Prodigy", {{{"epochs", kInfinity}}}, state);
  };
  const Composition small_steps{"prodigy",         {"Geometric", {{{"rate", 1.005}, {"initial", 32.0}}}},
                                {"Reshuffle", {}}, {"Gradient", {}},
                                make_prodigy,      false};
  return std::make_unique<FallbackMinimizer>(
      std::make_unique<ComposedCallback>(objective, start, small_steps, seed),
      [&objective, start, seed](Vector last_point) {
        const bool has_improved =
            last_point.allFinite() && objective.evaluate_sample(last_point, kMinRowsForSmallSteps).value <
                                          objective.evaluate_sample(start, kMinRowsForSmallSteps).value;
        return std::make_unique<GrowingLbfgs>(
            objective, start, seed, has_improved ? std::optional(std::move(last_point)) : std::nullopt);
      },
      [&objective, n](const IterationRequest&, const IterationSummary& summary) {
        return FallbackMinimizer::has_failed(summary) ||
               objective.work_counter().get_row_count() > kMaxSmallStepEpochs * n;
      });
}

}  // namespace fastsgd
