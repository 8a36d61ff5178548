#include "online/epochs.hpp"

namespace fastsgd {

EpochMinimizer::EpochMinimizer(GlmEvaluator& model, const Stream& stream, double* state, StallRule rule,
                               std::optional<std::uint64_t> seed)
    : model_(model),
      stream_(stream),
      state_(state),
      rule_(std::move(rule)),
      seed_(seed),
      x_(model.layout().dimension()),
      losses_(Array::Zero(model.layout().output_count)),
      best_scores_(Array::Constant(model.layout().output_count, -kInfinity)),
      stalled_epoch_counts_(model.layout().output_count),
      is_stopped_(model.layout().output_count) {}

void EpochMinimizer::update_stall_counts(const Array& scores) {
  for (Index k = 0; k < model_.layout().output_count; ++k) {
    stalled_epoch_counts_[k] = scores[k] < best_scores_[k] + *rule_.tol ? stalled_epoch_counts_[k] + 1 : 0;
    best_scores_[k] = std::max(best_scores_[k], scores[k]);
    if (is_stopped_[k] || stalled_epoch_counts_[k] < rule_.max_stalled_epochs) continue;
    is_stopped_[k] = !stream_.reduce_learning_rate(state_, k);
    stalled_epoch_counts_[k] = 0;
  }
}

IterationSummary EpochMinimizer::run_iteration(const IterationRequest&) {
  Dataset& data = model_.data();
  const Array losses =
      stream_.update(state_, data.matrix(), model_.observations(), seed_, data.executor(), is_stopped_);
  for (Index k = 0; k < model_.layout().output_count; ++k)
    losses_[k] = is_stopped_[k] ? losses_[k] : losses[k];
  model_.work_counter().add_rows(model_.rows());
  ColMajorMatrix coefficients(model_.layout().feature_count, model_.layout().output_count);
  stream_.read_coefficients(state_, {}, coefficients.data(), &x_[coefficients.size()], data.executor());
  model_.layout().as_matrix(x_).topRows(model_.layout().feature_count) = coefficients;

  const Array objectives = losses_ + model_.penalty().evaluate(x_);
  IterationSummary summary{.rows_drawn = 1.0 * model_.rows(), .objective = objectives.sum(), .batch_size = 1};
  if ((summary.diverged = !x_.allFinite())) return summary;
  if (rule_.tol) update_stall_counts(rule_.compute_scores ? rule_.compute_scores(x_) : Array(-objectives));
  const std::string limit = "max_iter=" + std::to_string(rule_.max_iter);
  if (std::ranges::count(is_stopped_, 0) == 0) {
    summary.finished = "Stopped: the score no longer improves by tol. The optimality gap is unknown.";
  } else if (++epoch_count_ < rule_.max_iter) {
    return summary;
  } else if (rule_.tol) {
    summary.failure = "Stopped at " + limit +
                      " while the score was still improving: increase max_iter, or use learning_rate='auto'.";
  } else {
    summary.finished = "Reached " + limit + ".";
  }
  // Early steps may diverge and later ones recover, so only the final point is tested.
  constexpr double kDivergenceRatio = 1e4;
  const double objective_at_zero = model_.compute_values(Vector::Zero(x_.size())).sum();
  summary.diverged =
      objective_at_zero > 0 && !(model_.compute_values(x_).sum() <= kDivergenceRatio * objective_at_zero);
  return summary;
}

}  // namespace fastsgd
