#pragma once

#include "model/glm_evaluator.hpp"
#include "online/stream.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// scikit-learn's rule: an output stops, or its learning rate is reduced, once its score has not improved by
// `tol` for `max_stalled_epochs` epochs.
struct StallRule {
  std::optional<double> tol;
  Index max_stalled_epochs;
  Index max_iter;
  // One score per output; higher is better. If empty, the score is the epoch's negated objective.
  std::function<Array(const Vector& x)> compute_scores;
};

// Runs repeated epochs of a Stream over the same rows. It gives no convergence guarantee.
class EpochMinimizer final : public Minimizer {
 public:
  // The caller keeps the stream and its state alive.
  EpochMinimizer(GlmEvaluator& model, const Stream& stream, double* state, StallRule rule,
                 std::optional<std::uint64_t> seed);

  std::string name() const override { return stream_.name(); }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override { return x_; }
  Certificate certify(double, bool) override { return {}; }

 private:
  void update_stall_counts(const Array& scores);

  GlmEvaluator& model_;
  const Stream& stream_;
  double* state_;
  StallRule rule_;
  std::optional<std::uint64_t> seed_;
  Index epoch_count_ = 0;
  Vector x_;
  Array losses_;
  Array best_scores_;
  std::vector<Index> stalled_epoch_counts_;
  std::vector<char> is_stopped_;
};

}  // namespace fastsgd
