#include "solver/dual/dual_ascent.hpp"

#include <numeric>

namespace fastsgd {
namespace {

constexpr double kSlowContraction = 0.25;   // an epoch's improvement divided by the previous one's
constexpr double kRowOverhead = 20;         // in entries
constexpr double kGapCheckWork = 0.4;       // in passes
constexpr double kMaxGapCheckInterval = 7;  // in passes

}  // namespace

DualAscent::DualAscent(GlmEvaluator& model, double max_pass_count, std::uint64_t seed)
    : model_(model), random_(seed), max_pass_count_(max_pass_count), dual_(model) {
  reset_active_set();
}

void DualAscent::reset_active_set() {
  active_.resize(model_.rows());
  std::iota(active_.begin(), active_.end(), 0);
}

// Shuffles runs of consecutive rows. The run boundaries change at each epoch.
void DualAscent::shuffle_rows(Index run_length) {
  const Index count = std::ssize(active_), offset = random_.next_index(run_length);
  std::vector<Index> runs((count + offset + run_length - 1) / run_length);
  std::iota(runs.begin(), runs.end(), 0);
  random_.shuffle_front(std::span(runs), std::ssize(runs));
  order_.clear();
  for (const Index r : runs) {
    for (Index i = std::max<Index>(r * run_length - offset, 0);
         i < std::min((r + 1) * run_length - offset, count); ++i)
      order_.push_back(active_[i]);
  }
}

void DualAscent::run_epoch() {
  const Matrix& x = model_.data().matrix();
  const Index count = std::ssize(active_);
  const double entries = count * x.entries_per_row();
  const int task_count =
      entries > 2e4 && entries > model_.layout().feature_count ? dual_.get_thread_count() : 1;
  // Several rounds let the intercept's error and the threads' overshoot decay within the epoch, but each
  // reads all of w.
  const double work_ratio = entries / std::max<double>(model_.layout().feature_count, 2000);
  const auto round_count = static_cast<Index>(
      std::clamp(std::max(std::min(work_ratio / (model_.layout().fits_intercept ? 1 : 3), 4.0),
                          std::min(work_ratio / 4, entries / 1e5)),
                 1.0, 8.0));
  // Adjacent sparse rows are read a fifth faster, but if they are correlated they halve a slow convergence
  // rate.
  shuffle_rows(
      x.is_sparse() && entries > 5e5 && count > 4096 && convergence_.contraction < kSlowContraction ? 8 : 1);
  DualPoint::RoundStatistics statistics;
  for (Index round = 0; round < round_count && count > 0; ++round) {
    const Index first = count * round / round_count;
    statistics += dual_.run_round(std::span(order_).subspan(first, count * (round + 1) / round_count - first),
                                  task_count);
  }
  model_.work_counter().add_rows(count);
  std::erase_if(active_,
                [&](Index row) { return dual_.get_violation(row) < -convergence_.shrinking_threshold; });

  ConvergenceState& state = convergence_;
  state.shrinking_threshold =
      0.6 * std::sqrt(statistics.squared_violations / std::max(statistics.updated_row_count, 1.0));
  state.work += state.epoch_work = static_cast<double>(count) / model_.rows() + 0.01;
  state.contraction = statistics.improvement > 0 && state.epoch_improvement > 0
                          ? std::min(statistics.improvement / state.epoch_improvement, 1.0)
                          : 0;
  state.epoch_improvement = statistics.improvement;
  // The contraction cannot be lower than the momentum, so the momentum stays well below the observed one.
  dual_.set_momentum(0.5 * (dual_.momentum() + state.contraction - 0.3));
  // The statistics lag the point by half an epoch.
  const double gap = std::max(0.0, statistics.gap);
  state.estimated_gap =
      gap * std::pow(state.epoch_gap < kInfinity ? std::min(1.0, gap / (state.epoch_gap + 1e-300)) : 1, 0.7);
  state.epoch_gap = gap;
}

// The rows whose last steps were far longer than average, if they account for much of the total squared step.
std::vector<Index> DualAscent::select_greedy_rows() {
  const Array squared_steps =
      Array::NullaryExpr(active_.size(), [&](Index i) { return dual_.compute_squared_step(active_[i]); });
  const double total = squared_steps.sum(),
               threshold = 10 * total / std::max<Index>((squared_steps > 0).count(), 1);
  std::vector<Index> rows;
  if (!((squared_steps > threshold).select(squared_steps, 0.0).sum() > 0.25 * total)) return rows;
  for (Index i = 0; i < squared_steps.size(); ++i) {
    if (squared_steps[i] > threshold) rows.push_back(active_[i]);
  }
  return rows;
}

// Long, nearly collinear rows undo each other's steps, and need hundreds where the others need ten. So they
// are revisited on one thread, while the improvement per unit of work is comparable to an epoch's.
void DualAscent::run_greedy_passes() {
  std::vector<Index> rows = select_greedy_rows();
  if (rows.empty()) return;
  Dataset& data = model_.data();
  double entries = 0;
  data.for_each_block(Batch::from_indices(rows), 0, 1, 1,
                      [&](Block& block, Index, const RowIndices& block_rows) {
                        for (Index i = 0; i < block_rows.count; ++i)
                          entries += block.entries(i).size + kRowOverhead;
                      });
  const double pass_entries =
      model_.rows() * (data.matrix().entries_per_row() + kRowOverhead) / dual_.get_thread_count();
  const double repeat_count = std::ceil(
      std::max(0.5 * model_.layout().feature_count, 0.03 * convergence_.epoch_work * pass_entries) / entries);
  const double work = (repeat_count * entries + 0.2 * model_.layout().feature_count) / pass_entries;
  for (double total_work = work; total_work <= convergence_.epoch_work; total_work += work) {
    order_.clear();
    for (int repeat = 0; repeat < repeat_count; ++repeat) {
      random_.shuffle_front(std::span(rows), std::ssize(rows));
      order_.insert(order_.end(), rows.begin(), rows.end());
    }
    const double improvement = dual_.run_round(order_, 1).improvement;
    convergence_.work += work;
    model_.work_counter().add_rows(work * model_.rows());
    if (!(improvement / work > 0.5 * convergence_.epoch_improvement / convergence_.epoch_work)) return;
  }
}

// Extrapolates the convergence rate over the later half of the work. One epoch's gap is too noisy to use.
bool DualAscent::is_too_slow(double log_gap) {
  const double work = convergence_.work;
  convergence_.gap_history.emplace_back(work, log_gap);
  const auto [earlier_work, earlier_log_gap] =
      *std::ranges::lower_bound(convergence_.gap_history, work / 2, {}, &std::pair<double, double>::first);
  const double rate = (earlier_log_gap - log_gap) / (work - earlier_work);
  const bool is_slow = work > 0.15 * max_pass_count_ && !(log_gap <= rate * max_pass_count_);
  convergence_.slow_since = is_slow ? std::min(convergence_.slow_since, work) : kInfinity;
  return work > 2 * max_pass_count_ || work > 1.2 * convergence_.slow_since;
}

IterationSummary DualAscent::run_iteration(const IterationRequest& request) {
  if (convergence_.contraction > kSlowContraction) run_greedy_passes();
  IterationSummary summary{.rows_drawn = 1.0 * active_.size(), .batch_size = 1};
  run_epoch();
  bounds_.reset();

  double gap = convergence_.epoch_gap;
  summary.objective = std::max(0.0, dual_.compute_lower_bound()) + gap;
  const Array lower_bounds = Array::Constant(model_.layout().problem_count,
                                             dual_.compute_lower_bound() / model_.layout().problem_count);
  const double allowed_gap =
      std::max(request.tol, 1e-15) * criterion_.estimate_scale(lower_bounds, request.tol);
  const bool has_inactive_rows = std::ssize(active_) < model_.rows();
  if (convergence_.gap_correction_factor * convergence_.estimated_gap <= allowed_gap ||
      (has_inactive_rows && convergence_.work - convergence_.work_at_gap_check > kMaxGapCheckInterval)) {
    check_gap();
    gap = bounds_->gaps.sum();
    summary.objective = bounds_->values.sum();
    summary.requests_certificate = gap <= 2 * allowed_gap;
    summary.at_round_off = gap <= 1e-14 * summary.objective;
  }
  summary.requests_fallback =
      is_too_slow(std::log(std::max(gap, 1e-300) / allowed_gap)) || !std::isfinite(gap);
  return summary;
}

bool DualAscent::rescale_penalty_state(double ratio) {
  dual_.rescale(ratio);
  dual_.set_momentum(0);
  reset_active_set();
  convergence_ = {};
  bounds_.reset();
  return true;
}

// Bounds the gap on all rows, and reactivates the rows removed by shrinking that are now near a breakpoint.
void DualAscent::check_gap() {
  const Batch all = Batch::all(model_.rows());
  LinearPredictors predictors;
  model_.compute_predictors(point(), all, true, predictors);
  bounds_ = dual_.compute_bounds(predictors);
  model_.work_counter().add_rows(all.size());
  convergence_.work_at_gap_check = convergence_.work += kGapCheckWork;
  if (std::ssize(active_) == model_.rows()) {
    convergence_.gap_correction_factor =
        std::clamp(bounds_->gaps.sum() / convergence_.estimated_gap, 0.3, 1e3);
    return;
  }
  std::vector<char> is_active(model_.rows());
  for (const Index row : active_) is_active[row] = true;
  model_.for_each_loss_block(
      all, predictors, [&](int, LossBlock&, Index, const RowIndices& rows, const LossRows& inputs) {
        const Index outputs = model_.layout().output_count;
        Array z(outputs), derivatives(outputs), constants(outputs);
        for (Index i = 0; i < rows.count; ++i) {
          const Index row = rows.index[i];
          if (is_active[row]) continue;
          for (Index k = 0; k < outputs; ++k) z[k] = inputs.predictor[k * inputs.stride + i];
          std::copy_n(dual_.dual_variables().get_row(row).derivatives, outputs, derivatives.data());
          is_active[row] =
              model_.loss().dual_step(inputs.target[i], z.data(), 1, derivatives.data(), constants.data(),
                                      nullptr) >= -convergence_.shrinking_threshold;
        }
      });
  active_.clear();
  for (Index row = 0; row < model_.rows(); ++row) {
    if (is_active[row]) active_.push_back(row);
  }
  convergence_.gap_correction_factor = std::max(1.0, convergence_.gap_correction_factor) * 1.3;
}

Certificate DualAscent::certify(double tol, bool) {
  if (!bounds_) check_gap();
  return criterion_.make_certificate(bounds_->values, bounds_->gaps, tol);
}

}  // namespace fastsgd
