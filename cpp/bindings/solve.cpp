#include <pybind11/native_enum.h>

#include "bindings/model.hpp"
#include "bindings/solver_io.hpp"
#include "bindings/stream.hpp"

#include "online/epochs.hpp"
#include "solver/stochastic/composed_glm.hpp"

namespace fastsgd::bindings {
namespace {

using namespace py::literals;

// The caller keeps the function alive.
ComposedGlm::FindMinimum wrap_minimum_finder(py::handle find, Index problems) {
  return [=](double tol) {
    const py::gil_scoped_acquire gil;
    const py::dict summary = find(tol);
    const auto bounds = summary["lower_bounds"].cast<Doubles>(),
               direction = summary["recession_direction"].cast<Doubles>();
    return ComposedGlm::Minimum{
        bounds.size() == problems ? Array(Array::Map(bounds.data(), problems)) : Array::Zero(problems),
        Vector::Map(direction.data(), direction.size())};
  };
}

// The dictionary outlives the minimizer.
std::unique_ptr<Minimizer> read_epochs(const py::dict& components, GlmEvaluator& model, std::uint64_t seed) {
  const Stream& stream = components["stream"].cast<const Stream&>();
  if (stream.columns() != model.layout().feature_count || stream.outputs() != model.layout().output_count)
    throw std::invalid_argument("the stream has a different feature or output count than the model");
  StallRule rule{components["min_improvement"].cast<std::optional<double>>(),
                 components["max_stalled_epochs"].cast<Index>(),
                 components["max_iter"].cast<Index>(),
                 {}};
  if (const py::handle scores = components["scores"]; !scores.is_none()) {
    rule.compute_scores = [scores, outputs = model.layout().output_count](const Vector& x) {
      const py::gil_scoped_acquire gil;
      const auto values = scores(to_numpy(x)).cast<Doubles>();
      return Array(Eigen::Map<const Array>(get_checked_data(values, outputs), outputs));
    };
  }
  auto state = components["state"].cast<StreamState>();
  return std::make_unique<EpochMinimizer>(
      model, stream, get_writable_state(stream, state), std::move(rule),
      components["shuffle"].cast<bool>() ? std::optional(seed) : std::nullopt);
}

// Early stopping on held-out rows.
struct Validation {
  Model* model;
  int max_stalled_epochs;
};

Route read_route(const std::string& name) {
  const auto found = std::ranges::find(kRouteNames, name);
  if (found == kRouteNames.end()) throw std::invalid_argument("unknown route '" + name + "'");
  return static_cast<Route>(found - kRouteNames.begin());
}

py::dict solve(Model& self, const SolverArguments& arguments, const std::optional<py::dict>& components,
               const std::optional<Doubles>& init, const std::optional<Validation>& validation,
               const std::optional<std::string>& route) {
  LossOracle& oracle = *self.oracle;
  const ParameterLayout& layout = oracle.problem().layout();
  const ToUser to_user = [&](Vector x) { return oracle.problem().transform().to_user(std::move(x)); };
  SolverOptions options = arguments.make_options(to_user);
  if (validation) {
    LossOracle& held_out = *validation->model->oracle;
    if (held_out.problem().layout().dimension() != layout.dimension())
      throw std::invalid_argument("validation has a different feature or output count than the model");
    options.validation = [&](const Vector& x) {
      return held_out.compute_values(held_out.problem().transform().from_user(to_user(x))).sum();
    };
    options.max_stalled_epochs = validation->max_stalled_epochs;
  }

  std::optional<Vector> start = init ? std::optional(self.read_point(*init)) : std::nullopt;
  const auto run = [&](auto&& work) { return write_summary(run_without_gil(work), to_user); };
  if (!components) {
    const std::optional<Route> forced_route = route ? std::optional(read_route(*route)) : std::nullopt;
    return run([&] { return self.solver->solve(std::move(start), options, arguments.seed, forced_route); });
  }
  if (components->contains("stream")) {
    const std::unique_ptr<Minimizer> epochs =
        read_epochs(*components, dynamic_cast<LocalModel&>(self).evaluator(), arguments.seed);
    return run([&] { return run_minimizer(oracle, *epochs, options, oracle.executor()); });
  }
  const Composition composition = read_composition(*components, to_user);
  const auto find_minimum = wrap_minimum_finder((*components)["find_minimum"], layout.problem_count);
  const std::unique_ptr<Objective> objective = self.make_objective();
  return run([&] {
    ComposedGlm minimizer(*objective, oracle, start.value_or(Vector::Zero(layout.dimension())), composition,
                          find_minimum, arguments.seed);
    return run_minimizer(*objective, minimizer, options, oracle.executor());
  });
}

}  // namespace

void bind_solve(py::module_& module) {
  module.attr("HISTORY_COLUMNS") = kHistoryColumns;
  module.attr("ROUTES") = kRouteNames;
  using enum TerminationType;
  py::native_enum<TerminationType>(module, "TerminationType", "enum.Enum")
      .value("CONVERGED", converged)
      .value("NO_MINIMUM", no_minimum)
      .value("ROUND_OFF", round_off)
      .value("MAX_EPOCHS", max_epochs)
      .value("MAX_TIME", max_time)
      .value("CALLBACK", callback)
      .value("EARLY_STOPPING", early_stopping)
      .value("DIVERGED", diverged)
      .value("FAILED", failed)
      .finalize();
  py::class_<SolverArguments>(module, "SolverOptions")
      .def(py::init<std::optional<double>, double, double, double, double, bool, py::object, py::object,
                    std::uint64_t>(),
           "tol"_a, "max_epochs"_a, "max_iterations"_a, "max_time"_a, "seconds_spent"_a, "monitor"_a,
           "callback"_a, "progress_callback"_a, "seed"_a);
  py::class_<Validation>(module, "Validation")
      .def(py::init<Model*, int>(), py::keep_alive<1, 2>(), "model"_a.none(false), "max_stalled_epochs"_a);
  module.def("solve", solve, "model"_a, "options"_a, "components"_a, "init"_a, "validation"_a, "route"_a);
}

}  // namespace fastsgd::bindings
