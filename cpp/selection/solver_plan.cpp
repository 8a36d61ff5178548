#include "selection/solver_plan.hpp"
#include "selection/tuning_constants.hpp"

namespace fastsgd {
namespace {

// 0 if it should not start.
double choose_dual_ascent_passes(const ProblemSummary& problem) {
  if (!problem.has_dual || !problem.is_in_memory || problem.is_warm)
    return 0;  // it cannot start from a point
  if (problem.row_space_passes < kMinRowSpacePassesForDualAscent) return 0;
  const double n = problem.row_count, d = problem.layout.feature_count;
  if (d * d * (n + d) * problem.layout.output_count < kMaxTinyProblemCycles)
    return 0;  // it does not reach round-off
  const bool is_nonsmooth = problem.is_nonsmooth, can_factor = problem.can_factor_hessian(is_nonsmooth);
  // With fewer rows than features, its rate does not depend on alpha, and the loss's Hessian is singular.
  if (n < d && (is_nonsmooth || !can_factor))
    return is_nonsmooth || problem.layout.is_wide(problem.row_count) ? kDualAscentPassesWithoutFactor
                                                                     : kSmoothDualAscentPasses;
  if (can_factor && (!is_nonsmooth || d < kMinFeaturesForNonsmoothDualAscent)) return 0;
  const double condition = problem.estimate_row_condition();
  if (is_nonsmooth && !can_factor)
    return condition > kMaxRowConditionWithSchurComplement && problem.has_schur_complement()
               ? 0
               : kDualAscentPassesWithoutFactor;
  if (is_nonsmooth) return condition < kMaxNonsmoothRowCondition ? kNonsmoothDualAscentPasses : 0;
  return condition < (problem.entries_per_row > kMaxShortRowEntries ? kMaxLongRowCondition
                                                                    : kMaxShortRowCondition)
             ? kSmoothDualAscentPasses
             : 0;
}

// With few rows, the column space gets as many passes as the row space would cost. The row space cannot use a
// start, so the user's is always tried first.
std::vector<SolverStage> make_plan(const ProblemSummary& problem, double dual_ascent_passes) {
  std::vector<SolverStage> plan;
  if (dual_ascent_passes > 0) plan.push_back({Route::dual_ascent, dual_ascent_passes});
  const double passes = problem.row_space_passes;
  if ((problem.is_user_start && plan.empty()) ||
      passes >= (problem.is_nonsmooth ? kMaxNonsmoothRowSpacePasses : kMaxSmoothRowSpacePasses))
    plan.push_back({Route::column_space, passes});
  if (passes < kInfinity) plan.push_back({Route::row_space});
  return plan;
}

}  // namespace

std::vector<SolverStage> select_solver_plan(const ProblemSummary& problem) {
  return make_plan(problem, choose_dual_ascent_passes(problem));
}

std::vector<SolverStage> force_solver_plan(const ProblemSummary& problem, Route route) {
  if (route == Route::column_space || (route == Route::row_space && problem.row_space_passes < kInfinity))
    return {{route}};
  return route == Route::dual_ascent && problem.has_dual ? make_plan(problem, kDualAscentPassesWithoutFactor)
                                                         : select_solver_plan(problem);
}

bool should_run_classes_concurrently(const ProblemSummary& problem) {
  const Index class_count = problem.layout.problem_count;
  return problem.is_in_memory && problem.thread_count > 1 &&
         (class_count % problem.thread_count == 0 ||
          class_count >= kMinClassesPerThread * problem.thread_count);
}

Index choose_dual_ascent_group_count(const ProblemSummary& problem) {
  const double entries_per_feature =
      problem.row_count * problem.entries_per_row / problem.layout.feature_count;
  const bool is_merge_expensive =
      problem.is_sparse && entries_per_feature < kMaxEntriesPerFeatureForClassGroups * problem.thread_count;
  return is_merge_expensive ? std::min<Index>(problem.layout.problem_count, problem.thread_count) : 1;
}

}  // namespace fastsgd
