#include "bindings/solver_io.hpp"

#include <pybind11/stl.h>

namespace fastsgd::bindings {

using namespace py::literals;

namespace {

// A step rule written in Python. The caller keeps the function alive.
class PythonStep final : public StepRule {
 public:
  PythonStep(py::handle function, ToUser to_user) : function_(function), to_user_(std::move(to_user)) {}

  double compute_step_size(State& state) override {
    const py::gil_scoped_acquire gil;
    const py::dict fields(
        "iteration"_a = state.iteration, "epoch"_a = state.epoch, "objective"_a = state.evaluation.value,
        "batch_size"_a = state.batch_size, "step_size"_a = state.last_step,
        "gradient_norm"_a = state.get_min_norm_subgradient().norm(), "variance"_a = state.evaluation.variance,
        "noise"_a =
            std::sqrt(state.evaluation.variance / state.batch_size * (1 - state.get_batch_fraction())));
    return function_(to_numpy(to_user_(state.x)), to_numpy(state.get_min_norm_subgradient()), fields)
        .cast<double>();
  }

 private:
  py::handle function_;
  ToUser to_user_;
};

NamedComponent read_component(const py::handle& pair) {
  auto [name, values] = pair.cast<std::pair<std::string, decltype(Options::values)>>();
  return {std::move(name), {std::move(values)}};
}

}  // namespace

Composition read_composition(const py::dict& components, const ToUser& to_user) {
  Composition composition{components["name"].cast<std::string>(),
                          read_component(components["batch"]),
                          read_component(components["sampling"]),
                          read_component(components["direction"]),
                          {},
                          components["average"].cast<bool>()};
  if (const py::handle step = components["step"]; py::isinstance<py::tuple>(step)) {
    composition.make_step = [component = read_component(step)](State& state) {
      return Registry<StepRule>::make(component.name, component.options, state);
    };
  } else {
    composition.make_step = [step, to_user](State&) { return std::make_unique<PythonStep>(step, to_user); };
  }
  return composition;
}

SolverOptions SolverArguments::make_options(const ToUser& to_user) const {
  SolverOptions options{tol, max_epochs, max_iterations, max_time, seconds_spent, monitor};
  using RecordArray = std::array<double, kHistoryColumns.size()>;
  if (!callback.is_none()) {
    options.callback = [this, to_user](const Vector& x, const Record& record) {
      const py::gil_scoped_acquire gil;
      return callback(to_numpy(to_user(x)), std::bit_cast<RecordArray>(record)).cast<bool>();
    };
  }
  if (!progress_callback.is_none()) {
    options.progress_callback = [this](const Record& record) {
      const py::gil_scoped_acquire gil;
      progress_callback(std::bit_cast<RecordArray>(record));
    };
  }
  return options;
}

py::dict write_summary(SolverSummary summary, const ToUser& to_user) {
  const Certificate& certificate = summary.certificate;
  const py::array_t<double> history({summary.history.size(), kHistoryColumns.size()},
                                    &summary.history[0].epoch);
  return py::dict("x"_a = to_numpy(to_user(std::move(summary.x))), "objective"_a = certificate.objective,
                  "gap"_a = certificate.gap, "converged"_a = certificate.converged,
                  "recession_direction"_a = to_numpy(certificate.recession_direction),
                  "lower_bounds"_a = to_numpy(certificate.get_lower_bounds()),
                  "timed_out"_a = summary.timed_out, "message"_a = summary.message,
                  "termination"_a = summary.termination, "is_expected"_a = summary.is_expected,
                  "solver"_a = summary.solver, "epochs"_a = summary.epochs,
                  "iterations"_a = summary.iterations, "history"_a = history);
}

}  // namespace fastsgd::bindings
