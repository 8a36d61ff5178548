#pragma once

#include "model/certificate.hpp"
#include "model/objective.hpp"

namespace fastsgd {

struct IterationRequest {
  double tol;  // or 0. It only tells the minimizer when to request a certificate.
  double rows_left;
};

// The result of one iteration.
struct IterationSummary {
  double rows_drawn = 0;
  double objective = kNaN;  // the batch's estimate
  double batch_size = 0;
  double step_size = kNaN;
  double gradient_norm = kNaN;
  double noise = kNaN;        // the standard error of the batch's gradient
  double epoch_score = kNaN;  // an estimate of F, at the end of each epoch of a nonmonotone minimizer
  bool diverged = false;
  bool requests_certificate = false;
  bool at_round_off = false;
  bool requests_fallback = false;  // a more robust minimizer would now be faster
  std::string finished = {};       // why the minimizer has stopped, by a rule that the caller chose
  std::string failure = {};        // why the minimizer cannot continue; empty while it can
};

// An optimizer with explicit state. run_minimizer decides when it stops.
class Minimizer {
 public:
  virtual ~Minimizer() = default;

  virtual std::string name() const = 0;
  // Whether a step can increase F.
  virtual bool is_nonmonotone() const { return false; }
  // For a nonmonotone minimizer, given F at its point.
  virtual bool has_diverged(double) { return false; }
  virtual IterationSummary run_iteration(const IterationRequest& request) = 0;
  virtual const Vector& point() const = 0;
  // Other points that may have a lower F if the run ends before convergence.
  virtual std::vector<Vector> get_fallback_points() const { return {}; }
  // The model's alpha has been multiplied by `ratio`. Returns false if the minimizer cannot continue from its
  // state.
  virtual bool rescale_penalty_state(double /*ratio*/) { return false; }
  // Of point(). With `is_final_iteration`, no more steps will follow.
  virtual Certificate certify(double tol, bool is_final_iteration) = 0;
};

class LossOracle;
using MinimizerFactory = std::function<std::unique_ptr<Minimizer>(LossOracle&, Vector start)>;

}  // namespace fastsgd
