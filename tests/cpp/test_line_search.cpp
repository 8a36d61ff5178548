#include "linalg/line_search.hpp"
#include "support.hpp"

namespace fastsgd {
namespace {

TEST_SUITE("line_search") {
  TEST_CASE("the step meets the strong Wolfe conditions at any scale") {
    for (const double minimizer : {1e-9, 0.3, 1.0, 1e4}) {
      CAPTURE(minimizer);
      const auto evaluate = [&](double t) {
        return LinePoint{t, std::cosh(t / minimizer - 1), std::sinh(t / minimizer - 1) / minimizer};
      };
      const LinePoint start = evaluate(0), found = search_wolfe(evaluate, start, evaluate(1), 0.1);
      CHECK(satisfies_armijo_condition(start, found, 1e-4));
      CHECK(std::abs(found.derivative) <= -0.1 * start.derivative);
    }
  }

  TEST_CASE("the start is returned if no step decreases the value") {
    const auto evaluate = [](double t) { return LinePoint{t, 2 + t, 1}; };
    CHECK(search_wolfe(evaluate, {0, 1, -1}, evaluate(1), 0.1).step == 0);
  }

  TEST_CASE("a decrease below round-off is judged by the derivative") {
    const LinePoint start{0, 1, -1e-20};
    CHECK(satisfies_armijo_condition(start, {1, 1 + 1e-15, 0}, 1e-4));
    CHECK_FALSE(satisfies_armijo_condition(start, {1, 1 + 1e-15, 2e-20}, 1e-4));
  }
}

}  // namespace

}  // namespace fastsgd
