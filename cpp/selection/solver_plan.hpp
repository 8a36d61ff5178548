#pragma once

#include <array>
#include "linalg/parameter_layout.hpp"

namespace fastsgd {

// What solver selection knows about a problem.
struct ProblemSummary {
  ParameterLayout layout;
  Index row_count;
  double entries_per_row;
  int thread_count;  // that a pass over the rows can use
  bool is_sparse;
  bool is_nonsmooth;
  bool is_in_memory;  // neither on a cluster nor on disk
  bool has_dual;      // an L2 penalty on every feature, and no other
  bool is_warm;       // the start is near the minimum
  bool is_user_start;
  double row_space_passes;  // infinite where the row space does not apply
  // These take a sample or a pass, so they are called only where they matter.
  std::function<bool(bool is_nonsmooth)> can_factor_hessian;
  std::function<double()> estimate_row_condition;
  std::function<bool()> has_schur_complement;
};

enum class Route { dual_ascent, column_space, row_space };
inline constexpr std::array kRouteNames = {"dual_ascent", "column_space", "row_space"};

struct SolverStage {
  bool operator==(const SolverStage&) const = default;
  Route route;
  double max_passes = kInfinity;  // before the next stage takes over
};

// The stages to run, in order. A stage also falls back to the next if it fails.
std::vector<SolverStage> select_solver_plan(const ProblemSummary& problem);

// The plan that starts with `route` if that applies. Benchmarks use it to check the selection.
std::vector<SolverStage> force_solver_plan(const ProblemSummary& problem, Route route);

// Whether one-vs-rest gives each class one thread, instead of splitting each class's rows among all the
// threads.
bool should_run_classes_concurrently(const ProblemSummary& problem);

// The groups of one-vs-rest classes that dual ascent runs on one thread each, or 1 if its threads split the
// rows.
Index choose_dual_ascent_group_count(const ProblemSummary& problem);

}  // namespace fastsgd
