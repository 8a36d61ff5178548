#include "linalg/cholesky.hpp"
#include "linalg/cholesky_update.hpp"
#include "linalg/conjugate_gradient.hpp"
#include "linalg/lanczos.hpp"
#include "linalg/lbfgs_memory.hpp"
#include "support.hpp"

namespace fastsgd {
namespace {

// Positive semidefinite, of this rank.
ColMajorMatrix draw_gram(Index size, Index rank, std::uint64_t seed) {
  const ColMajorMatrix factor = draw_matrix(size, rank, seed);
  return factor.lazyProduct(factor.transpose());
}

TEST_SUITE("linalg") {
  TEST_CASE("Cholesky solves systems below and above its panel size") {
    Executor executor(2);
    for (const Index size : {1, 7, 200}) {
      const ColMajorMatrix matrix = draw_gram(size, 2 * size, size);
      const Vector expected = draw_vector(size, 1);
      Cholesky factor(size);
      factor.matrix() = matrix;
      factor.factor(Array::Ones(size), &executor);
      CHECK_FALSE(factor.is_singular());
      CHECK((factor.solve(matrix * expected) - expected).norm() < 1e-9);
    }
  }

  TEST_CASE("Cholesky detects a singular matrix and solves a consistent system") {
    const ColMajorMatrix matrix = draw_gram(20, 12, 2);
    const Vector right_side = matrix * draw_vector(20, 3);
    Cholesky factor(20);
    factor.matrix() = matrix;
    factor.factor(Array::Ones(20), nullptr);
    CHECK(factor.is_singular());
    CHECK((matrix * factor.solve(right_side) - right_side).norm() < 1e-8);
  }

  TEST_CASE("update_cholesky_factor adds an outer product") {
    ColMajorMatrix lower = ColMajorMatrix::Zero(9, 9), columns = draw_matrix(9, 14, 4);
    update_cholesky_factor(lower, columns);
    CHECK((lower.lazyProduct(lower.transpose()) - draw_gram(9, 14, 4)).norm() < 1e-12);
  }

  TEST_CASE("conjugate gradients reach the Newton step") {
    const ColMajorMatrix matrix = draw_gram(30, 90, 5);
    const Vector gradient = draw_vector(30, 6);
    const NewtonStep step = solve_conjugate_gradient([&](const Vector& v) -> Vector { return matrix * v; },
                                                     std::identity{}, gradient, 1e-20, 100);
    CHECK(step.converged);
    CHECK((matrix * step.direction + gradient).norm() < 1e-8);
    CHECK(step.decrement == doctest::Approx(-gradient.dot(step.direction)));
  }

  TEST_CASE("L-BFGS satisfies the latest secant equation") {
    const ColMajorMatrix matrix = draw_gram(10, 30, 7);
    LbfgsMemory memory(3);
    for (int pair = 0; pair < 5; ++pair) {
      const Vector step = draw_vector(10, pair);
      memory.add(step, matrix * step);
      CHECK((memory.apply(matrix * step, std::identity{}) - step).norm() < 1e-12);
    }
  }

  TEST_CASE("Lanczos finds the largest eigenvalue") {
    const Vector eigenvalues = Vector::LinSpaced(50, 0, 7);
    CHECK(estimate_largest_eigenvalue([&](const Vector& v) -> Vector { return eigenvalues.cwiseProduct(v); },
                                      50, 1e-12) == doctest::Approx(7).epsilon(1e-9));
  }
}

}  // namespace

}  // namespace fastsgd
