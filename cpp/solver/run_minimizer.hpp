#pragma once

#include "certificate/returned_point.hpp"
#include "parallel/executor.hpp"
#include "solver/history.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

struct SolverOptions {
  std::optional<double> tol;
  double max_epochs = kInfinity;
  double max_iterations = kInfinity;  // epochs, less those of a batch that is still growing
  double max_time = kInfinity;
  double seconds_spent = 0;  // before run_minimizer started
  bool monitor = false;      // record the full objective, excluded from the timing
  std::function<bool(const Vector& x, const Record&)> callback = {};  // returns true to stop
  std::function<double(const Vector& x)> validation = {};             // the loss that stops the run early
  int max_stalled_epochs = {};                                        // without a lower validation loss
  std::function<void(const Record&)> progress_callback = {};          // called about ten times a second
  // Absent if the minimizer works in the user's coordinates.
  std::optional<ReturnedPoint> returned_point = {};
};

enum class TerminationType {
  converged,
  no_minimum,
  round_off,   // with no tol
  max_epochs,  // or max_iterations
  max_time,
  callback,
  early_stopping,  // by the validation loss, or by the minimizer's own rule
  diverged,
  failed,
};

struct SolverSummary {
  Vector x;
  Certificate certificate;
  std::string solver;
  std::string message;
  TerminationType termination = TerminationType::failed;
  bool is_expected = false;  // it converged, or ended in a way that the caller chose
  bool timed_out = false;
  double epochs = 0;
  double iterations = 0;
  std::vector<Record> history;
};

// Iterates `minimizer` until it converges or reaches a limit in `options`.
SolverSummary run_minimizer(MonitoredObjective& objective, Minimizer& minimizer, const SolverOptions& options,
                            Executor& executor);

}  // namespace fastsgd
