#include "data/formats/dense_array.hpp"
#include "model/null_model.hpp"
#include "oracle/local_oracle.hpp"
#include "oracle/partition.hpp"
#include "oracle/partitioned_oracle.hpp"
#include "selection/path_solver.hpp"
#include "support.hpp"

namespace fastsgd {
namespace {

struct OracleCase {
  LossOptions loss;
  PenaltyOptions penalty;
  Index feature_count = 6;
};

// Some consecutive rows of one generated problem.
struct GeneratedRows {
  GeneratedRows(const OracleCase& test, Index first_row, Index row_count, Executor& executor) {
    const RowMajorMatrix all_rows = draw_matrix(first_row + row_count, test.feature_count, 1).array() + 3;
    const Vector noise = draw_vector(all_rows.rows(), 2);
    features = all_rows.bottomRows(row_count);
    targets = features.col(0) - 0.5 * features.col(1) + noise.tail(row_count);
    if (test.loss.classes > 0)
      targets = (0.5 * test.loss.classes * (targets - 0.5)).floor().max(0.0).min(test.loss.classes - 1.0);
    data.emplace(make_dense_matrix(features), true, executor);
    std::unique_ptr<Loss> loss = make_loss(test.loss);
    Penalty penalty(make_layout(test.feature_count, *loss, true), test.penalty);
    model.emplace(*data, Observations{.target = targets.data(), .classes = test.loss.classes},
                  GlmProblem(std::move(loss), std::move(penalty), data->matrix().shift(), 0));
  }

  RowMajorMatrix features;
  Array targets;
  std::optional<Dataset> data;
  std::optional<GlmEvaluator> model;
};

SolverSummary solve_to_tolerance(LossOracle& oracle) {
  return PathSolver(oracle, nullptr).solve(std::nullopt, {.tol = 1e-8, .max_epochs = 200}, 0);
}

// Solves one problem in memory and on two partitions, and compares the solutions with each other and with
// nearby points.
void check_both_oracles(const OracleCase& test) {
  Executor executor(1);
  GeneratedRows all(test, 0, 600, executor), first(test, 0, 150, executor), second(test, 150, 450, executor);
  const Vector& shift = all.data->matrix().shift();
  Partition partitions[] = {{*first.model, shift, 0.25}, {*second.model, shift, 0.75}};
  const auto send_request = [&](const PartitionRequest& request) -> Vector {
    const Vector message = request.serialize();
    const PartitionRequest received =
        PartitionRequest::deserialize(std::span(message.data(), message.size()));
    return partitions[0].handle_request(received) + partitions[1].handle_request(received);
  };
  LocalOracle local(*all.model);
  PartitionedOracle partitioned(
      local.problem().clone(),
      {send_request, 600, compute_null_intercept(*all.model), local.get_loss_smoothness()}, executor);

  const SolverSummary expected = solve_to_tolerance(local), result = solve_to_tolerance(partitioned);
  CAPTURE(test.feature_count);
  CAPTURE(expected.message);
  CAPTURE(result.message);
  CHECK(expected.certificate.converged);
  CHECK(result.certificate.converged);
  const double value = local.compute_values(result.x).sum();
  CHECK(result.certificate.objective == doctest::Approx(value).epsilon(1e-12));
  CHECK(value - result.certificate.gap <= expected.certificate.objective + 1e-14);
  CHECK(expected.certificate.objective - expected.certificate.gap <= value + 1e-14);
  for (Index index = 0; index < result.x.size(); index += 1 + result.x.size() / 40) {
    for (const double change : {-1e-3, 1e-3})
      CHECK(local.compute_values(result.x + change * Vector::Unit(result.x.size(), index)).sum() >=
            value - result.certificate.gap - 1e-14);
  }
}

TEST_SUITE("oracles") {
  TEST_CASE("ridge") { check_both_oracles({make_loss_options("squared_error", 0), {"l1", 0.01, 0}}); }
  TEST_CASE("Huber with no penalty") { check_both_oracles({make_loss_options("huber", 0), {"l1", 0, 0}}); }
  TEST_CASE("softmax with an elastic net") {
    check_both_oracles({make_loss_options("log_loss", 3), {"l1", 0.02, 0.5}});
  }
  TEST_CASE("one-vs-rest") {
    check_both_oracles({make_loss_options("squared_hinge", 3, true), {"l1", 0.01, 0}});
  }
  TEST_CASE("a Hessian too large to send") {
    check_both_oracles({make_loss_options("log_loss", 2), {"l1", 0.1, 0}, 1600});
  }
  TEST_CASE("a new link") {
    for (const double alpha : {0.0, 0.01})
      check_both_oracles({make_loss_options("probit", 2), {"l1", alpha, 0.5}});
  }
  TEST_CASE("a new penalty") {
    for (const Index feature_count : {6, 600})
      check_both_oracles({make_loss_options("log_loss", 3), {"euclidean", 0.03, 1}, feature_count});
  }
  TEST_CASE("a truncated request throws") {
    const Vector message = PartitionRequest{PartitionRequest::Kind::product, Vector::Ones(3)}.serialize();
    CHECK_THROWS_AS(PartitionRequest::deserialize(std::span(message.data(), 4)), std::invalid_argument);
  }
}

}  // namespace

}  // namespace fastsgd
