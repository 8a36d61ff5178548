#include "bindings/model.hpp"
#include "model/callback_objective.hpp"
#include "oracle/partition.hpp"
#include "oracle/partitioned_oracle.hpp"

namespace fastsgd::bindings {
namespace {

using namespace py::literals;

Vector to_vector(const Doubles& array, Index size) {
  return Vector::Map(get_checked_data(array, size), size);
}

// A worker's side.
struct Worker {
  Worker(LocalModel& local, const Doubles& common_shift, double weight_fraction)
      : model(local.evaluator()),
        partition(model, to_vector(common_shift, model.layout().feature_count), weight_fraction) {}

  py::array handle_request(const Doubles& message) {
    const PartitionRequest request = PartitionRequest::deserialize(std::span(message.data(), message.size()));
    return to_numpy(run_without_gil([&] { return partition.handle_request(request); }));
  }

  py::array compute_gradient(const Doubles& point, const std::optional<Indices>& rows) {
    const Vector x = to_vector(point, model.layout().dimension());
    const Batch batch =
        rows ? Batch::from_indices(get_checked_indices(*rows, model.rows())) : Batch::all(model.rows());
    return to_numpy(run_without_gil([&] { return partition.compute_gradient(x, batch); }));
  }

  GlmEvaluator& model;
  Partition partition;
};

// What the client has gathered from the partitions.
struct PartitionSummary {
  Index row_count;
  Doubles target_mean;  // less `target_offset`; for classes, each one's fraction
  double mean_offset;
  Doubles common_shift;
  double target_offset;
};

// The client's side. send_request(message) is one round. evaluate_rows(x, rows) is one round that returns F
// and the gradient on some rows.
struct PartitionedModel final : Model {
  PartitionedModel(py::object send, py::object evaluate, const PartitionSummary& summary,
                   const LossOptions& options, const PenaltyArguments& penalty, bool fit_intercept)
      : send_request(std::move(send)),
        evaluate_rows(std::move(evaluate)),
        shift(to_vector(summary.common_shift, summary.common_shift.size())) {
    std::unique_ptr<Loss> loss = make_loss(options);
    const ParameterLayout layout = make_layout(shift.size(), *loss, fit_intercept);
    const Vector mean = to_vector(summary.target_mean, std::max<Index>(options.classes, 1));
    PartitionedRows rows{[this](const PartitionRequest& request) {
                           const py::gil_scoped_acquire gil;
                           const auto response = send_request(to_numpy(request.serialize())).cast<Doubles>();
                           return to_vector(response, response.size());
                         },
                         summary.row_count, Vector::Zero(layout.output_count),
                         loss->smoothness(2 * mean.maxCoeff())};
    if (fit_intercept)
      rows.null_intercept = loss->compute_null_predictors(mean).array() - summary.mean_offset;
    oracle = std::make_unique<PartitionedOracle>(
        GlmProblem(std::move(loss), penalty.make(layout), shift, summary.target_offset), std::move(rows),
        executor);
    solver.emplace(*oracle, nullptr);
  }

  std::unique_ptr<Objective> make_objective() override {
    const Index row_count = oracle->get_costs().row_count, size = oracle->problem().layout().dimension();
    const auto evaluate = [this, size](const CallbackObjective::Call& call, Vector& gradient) {
      executor.check_cancellation();
      const py::gil_scoped_acquire gil;
      py::array_t<Index> rows(call.size);
      call.batch.get_row_indices(call.position, call.size, rows.mutable_data());
      const Vector response = to_vector(evaluate_rows(to_numpy(call.x), rows).cast<Doubles>(), 1 + size);
      gradient = response.tail(size);
      return response[0];
    };
    return std::make_unique<CallbackObjective>(
        evaluate, CallbackObjective::Properties{size, row_count, row_count, false}, 0);
  }

  py::object send_request;
  py::object evaluate_rows;
  Vector shift;
  Executor executor{1, check_signals};
};

}  // namespace

void bind_partitions(py::module_& module) {
  py::class_<Worker>(module, "Partition")
      .def(py::init<LocalModel&, const Doubles&, double>(), py::keep_alive<1, 2>(), "model"_a,
           "common_shift"_a, "weight_fraction"_a)
      .def("handle_request", &Worker::handle_request, "message"_a)
      .def("compute_gradient", &Worker::compute_gradient, "x"_a, "rows"_a);
  py::class_<PartitionSummary>(module, "PartitionSummary")
      .def(py::init<Index, Doubles, double, Doubles, double>(), py::kw_only(), "row_count"_a, "target_mean"_a,
           "mean_offset"_a, "common_shift"_a, "target_offset"_a);
  py::class_<PartitionedModel, Model>(module, "PartitionedModel")
      .def(py::init<py::object, py::object, const PartitionSummary&, const LossOptions&,
                    const PenaltyArguments&, bool>(),
           py::kw_only(), "send_request"_a, "evaluate_rows"_a, "summary"_a, "loss"_a, "penalty"_a,
           "fit_intercept"_a);
}

}  // namespace fastsgd::bindings
