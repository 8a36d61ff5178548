#include "bindings/model.hpp"
#include "bindings/solver_io.hpp"
#include "selection/minimizer_factory.hpp"
#include "solver/stochastic/composed_callback.hpp"

namespace fastsgd::bindings {
namespace {

// fun(x, rows, seed, starts_step) returns a float and an array of x's size. An infinite dataset has a count
// for rows.
CallbackObjective::Function wrap_objective(py::handle fun, bool is_infinite, Executor& executor) {
  return [=, &executor](const CallbackObjective::Call& call, Vector& gradient) {
    executor.check_cancellation();
    py::object rows = py::int_(call.size);
    if (!is_infinite) {
      py::array_t<Index> list(call.size);
      call.batch.get_row_indices(call.position, call.size, list.mutable_data());
      rows = std::move(list);
    }
    const py::tuple given = fun(to_numpy(call.x), rows, call.seed, call.starts_step);
    gradient =
        Eigen::Map<const Vector>(get_checked_data(given[1].cast<Doubles>(), call.x.size()), call.x.size());
    return given[0].cast<double>();
  };
}

// It keeps the GIL, since most of its time is spent in Python.
py::dict minimize(const py::object& fun, const Doubles& x0, const SolverArguments& arguments,
                  std::optional<Index> rows, Index largest_chunk, bool is_random,
                  const std::optional<py::dict>& components) {
  const std::uint64_t seed = arguments.seed;
  const Vector start = Eigen::Map<const Vector>(x0.data(), x0.size());
  Executor executor(1, check_signals);
  CallbackObjective objective(wrap_objective(fun, !rows, executor),
                              {start.size(), rows, largest_chunk, is_random}, seed);
  const ToUser identity = std::identity{};
  const SolverOptions options = arguments.make_options(identity);
  std::unique_ptr<Minimizer> minimizer;
  if (components) {
    minimizer =
        std::make_unique<ComposedCallback>(objective, start, read_composition(*components, identity), seed);
  } else {
    minimizer = make_auto_minimizer(objective, start, seed);
  }
  return write_summary(run_minimizer(objective, *minimizer, options, executor), identity);
}

}  // namespace

void bind_minimize(py::module_& module) {
  using namespace py::literals;
  module.def("minimize", minimize, "fun"_a, "x0"_a, "options"_a, py::kw_only(), "row_count"_a,
             "max_chunk_size"_a, "is_random"_a, "components"_a);
}

}  // namespace fastsgd::bindings
