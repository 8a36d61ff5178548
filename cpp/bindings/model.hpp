#pragma once

#include <pybind11/stl.h>

#include "bindings/arrays.hpp"
#include "oracle/local_oracle.hpp"
#include "selection/path_solver.hpp"

namespace fastsgd::bindings {

template <class Work>
auto run_without_gil(Work&& work) {
  const py::gil_scoped_release released;
  return work();
}

// A prepared X, with its threads and the arrays that it reads.
struct Data {
  Data(const py::object& x, bool center, int threads, const std::optional<Doubles>& weight, bool on_disk);

  py::object owner;
  Executor executor;
  std::optional<Dataset> dataset;
};

// PenaltyOptions, with the arrays that it reads.
struct PenaltyArguments {
  Penalty make(const ParameterLayout& layout) const;

  std::string norm_name;
  double alpha;
  double l1_ratio;
  std::optional<Doubles> factors;
  std::optional<Doubles> scales;
};

// A problem that `solve` accepts, wherever its rows are.
struct Model {
  virtual ~Model() = default;
  // In the oracle's coordinates, from the user's.
  Vector read_point(const Doubles& x) const;
  // For the stochastic solvers.
  virtual std::unique_ptr<Objective> make_objective() = 0;

  std::unique_ptr<LossOracle> oracle;
  std::optional<PathSolver> solver;
};

struct LocalModel final : Model {
  LocalModel(Data& data, Doubles target, std::optional<Doubles> weight, std::optional<Doubles> offset,
             const LossOptions& loss, const PenaltyArguments& penalty, bool fit_intercept,
             bool transform_targets);
  ~LocalModel() override { solver.reset(); }  // before the targets that it reads
  std::unique_ptr<Objective> make_objective() override;
  GlmEvaluator& evaluator() const { return *oracle->get_local_evaluator(); }

  Doubles target;
  std::optional<Doubles> weight;
  std::optional<Doubles> offset;
  std::optional<TargetTransform> transformed_targets;
  Evaluation latest;
};

void bind_model(py::module_& module);
void bind_solve(py::module_& module);
void bind_minimize(py::module_& module);
void bind_partitions(py::module_& module);
void bind_stream(py::module_& module);

}  // namespace fastsgd::bindings
