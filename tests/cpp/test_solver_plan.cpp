#include "selection/solver_plan.hpp"
#include "support.hpp"

namespace fastsgd {
namespace {

// A smooth loss under an L2 penalty, from the null model.
ProblemSummary make_summary(Index row_count, Index feature_count, double entries_per_row, bool can_factor,
                            double row_condition) {
  return {{feature_count, 1, 1, true},
          row_count,
          entries_per_row,
          4,
          true,
          false,
          true,
          true,
          false,
          false,
          kInfinity,
          [=](bool) { return can_factor; },
          [=] { return row_condition; },
          [] { return false; }};
}

TEST_SUITE("solver_plan") {
  TEST_CASE("each kind of problem gets its plan") {
    using enum Route;
    using Change = std::function<void(ProblemSummary&)>;
    const ProblemSummary tall = make_summary(100'000, 50, 50, true, 1),
                         text = make_summary(25'000, 400'000, 300, false, 1),
                         short_rows = make_summary(500'000, 20'000, 5, false, 5),
                         few_rows = make_summary(100, 7000, 7000, false, 1);
    const Change none = [](auto&) {}, nonsmooth = [](auto& p) { p.is_nonsmooth = true; };
    const struct {
      std::string name;
      ProblemSummary problem;
      Change change;
      std::vector<SolverStage> expected;
    } cases[] = {
        {"tall", tall, none, {{column_space}}},
        {"tall and nonsmooth", tall, nonsmooth, {{column_space}}},
        {"text", text, none, {{dual_ascent, 300}, {column_space}}},
        {"text with a warm start", text, [](auto& p) { p.is_warm = true; }, {{column_space}}},
        {"text under L1", text, [](auto& p) { p.has_dual = false; }, {{column_space}}},
        {"text on a cluster", text, [](auto& p) { p.is_in_memory = false; }, {{column_space}}},
        {"short rows", short_rows, none, {{column_space}}},
        {"short rows and nonsmooth", short_rows, nonsmooth, {{dual_ascent, 300}, {column_space}}},
        {"long rows",
         short_rows,
         [](auto& p) { p.entries_per_row = 100; },
         {{dual_ascent, 40}, {column_space}}},
        {"a cheap row space", few_rows, [](auto& p) { p.row_space_passes = 5; }, {{row_space}}},
        {"an expensive row space",
         few_rows,
         [](auto& p) { p.row_space_passes = 80; },
         {{dual_ascent, 300}, {column_space, 80}, {row_space}}},
        {"a row space and the user's start",
         few_rows,
         [](auto& p) { p.row_space_passes = 5, p.is_warm = p.is_user_start = true; },
         {{column_space, 5}, {row_space}}},
    };
    for (auto test : cases) {
      CAPTURE(test.name);
      test.change(test.problem);
      CHECK(select_solver_plan(test.problem) == test.expected);
    }
  }

  TEST_CASE("classes take the threads where they keep them busy") {
    ProblemSummary text = make_summary(10'000, 60'000, 100, false, 1);
    CHECK(choose_dual_ascent_group_count(text) == 1);
    for (const auto& [class_count, is_concurrent] :
         {std::pair{3, false}, {5, false}, {8, true}, {13, true}}) {
      text.layout.output_count = text.layout.problem_count = class_count;
      CHECK(should_run_classes_concurrently(text) == is_concurrent);
      CHECK(choose_dual_ascent_group_count(text) == std::min(class_count, 4));
    }
    text.row_count = 1'000'000;
    CHECK(choose_dual_ascent_group_count(text) == 1);
  }

  TEST_CASE("a forced route is used only where it applies") {
    const ProblemSummary tall = make_summary(100'000, 50, 50, true, 1);
    CHECK(force_solver_plan(tall, Route::dual_ascent)[0].route == Route::dual_ascent);
    CHECK(force_solver_plan(tall, Route::row_space) == select_solver_plan(tall));
  }
}

}  // namespace

}  // namespace fastsgd
