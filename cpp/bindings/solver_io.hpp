// The options and the summary that fit and minimize share.
#pragma once

#include "bindings/arrays.hpp"
#include "solver/run_minimizer.hpp"
#include "solver/stochastic/composed.hpp"

namespace fastsgd::bindings {

// From the engine's coordinates.
using ToUser = std::function<Vector(Vector)>;

// What every solver takes from Python. See SolverOptions.
struct SolverArguments {
  // The result refers to this object's functions, and may call them without the GIL.
  SolverOptions make_options(const ToUser& to_user) const;

  std::optional<double> tol;
  double max_epochs;
  double max_iterations;
  double max_time;
  double seconds_spent;
  bool monitor;
  py::object callback;  // or None
  py::object progress_callback;
  std::uint64_t seed;
};

// The dictionary must outlive the result.
Composition read_composition(const py::dict& components, const ToUser& to_user);

py::dict write_summary(SolverSummary summary, const ToUser& to_user);

}  // namespace fastsgd::bindings
