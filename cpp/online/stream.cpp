#include "online/stream.hpp"

#include <numeric>

namespace fastsgd {
namespace {

constexpr Index kMaxCachedColumnCount = 2048;  // whose state fits a 32 KB cache

}  // namespace

Stream::Stream(StreamOptions options, const LossOptions& loss)
    : options_(std::move(options)), loss_options_(loss) {
  if (!options_.alpha && options_.learning_rate != "auto")
    throw std::invalid_argument("learning_rate='" + options_.learning_rate + "' needs a number for alpha");
  options_.is_dense |= options_.column_count <= kMaxQuadraticColumns;
  options_.is_classification = loss.classes > 0;
  options_.is_huber = loss.name == "huber";
  options_.has_default_epsilon &= loss.name == "huber" || loss.name.ends_with("epsilon_insensitive");
  const std::unique_ptr<Loss> combined_loss = make_loss(loss);
  if (combined_loss->traits().link == Link::custom && !options_.is_classification)
    throw std::invalid_argument("loss='" + loss.name +
                                "' has a custom link, which streams support only for classes");
  if (combined_loss->traits().is_multinomial)
    throw std::invalid_argument("streams support only one-vs-rest classification, not a multinomial loss");
  for (Index k = 0; k < combined_loss->outputs(); ++k)
    learners_.push_back(make_learner(*losses_.emplace_back(combined_loss->select_outputs(k, 1))));
  state_size_ = round_up(kHeaderSize + learners_[0]->state_size() + get_footer_size(), kCacheLineSize);
}

std::unique_ptr<Learner> Stream::make_learner(const Loss& loss) const {
  if (options_.learning_rate != "auto") return make_scheduled_learner(options_, loss);
  return options_.column_count <= kMaxQuadraticColumns ? make_quadratic_learner(options_, loss)
                                                       : make_diagonal_learner(options_, loss);
}

void Stream::add_class_weights(double* state, const ChunkTargets& chunk) const {
  if (outputs() == 1) {
    double positive_weight = 0;
    chunk.for_each([&](double target, double weight) { positive_weight += target * weight; });
    get_footer(state).class_weight += positive_weight;
    return;
  }
  chunk.for_each([&](double target, double weight) {
    const auto output = static_cast<Index>(target);
    if (output >= 0 && output < outputs()) get_footer(state, output).class_weight += weight;
  });
}

bool Stream::add_targets(double* state, const ChunkTargets& chunk) const {
  Footer& footer = get_footer(state);
  if (has_target_statistics()) {
    const bool had_only_zeros = footer.statistics.get_null_model().mean_target == 0;
    footer.statistics.add(chunk, loss_options_, options_.has_default_epsilon);
    // Under a log link the first positive target sets the units, so the earlier state is discarded.
    if (had_only_zeros && footer.statistics.get_null_model().mean_target > 0 && !footer.has_warm_start &&
        !losses_[0]->traits().is_translation_invariant)
      std::fill_n(get_learner_state(state, 0), learners_[0]->state_size(), 0.0);
  }
  if (options_.is_classification && !options_.alpha) add_class_weights(state, chunk);
  if (options_.learning_rate != "auto") return false;
  return options_.is_classification ? footer.sort_detector.add_labels(chunk)
                                    : footer.sort_detector.add_values(chunk);
}

NullModel Stream::get_null_model(double* state, Index output) const {
  if (options_.alpha) return {};
  if (!options_.is_classification) return get_footer(state).statistics.get_null_model();
  return compute_class_null_model(*losses_[output], get_footer(state, output).class_weight / state[1]);
}

void Stream::apply_warm_start(double* state, WarmStartState warm_start, const double* intercepts,
                              std::span<const double> targets) const {
  state[0] = warm_start.row_count;
  state[1] = warm_start.weight;
  get_footer(state).has_warm_start = 1;
  if (!targets.empty() && warm_start.weight > 0)
    add_targets(state, {targets, nullptr, std::ssize(targets), warm_start.weight});
  for (Index k = 0; k < outputs(); ++k, warm_start.coefficients += columns()) {
    warm_start.intercept = options_.fit_intercept ? intercepts[k] : 0;
    learners_[k]->apply_warm_start(get_learner_state(state, k), warm_start);
  }
}

Array Stream::update(double* state, const Matrix& x, const Observations& observations,
                     std::optional<std::uint64_t> seed, Executor& executor,
                     std::span<const char> is_stopped) const {
  const Index n = x.rows();
  std::vector<Index> order;
  double weight = observations.weight ? simd::sum(observations.weight, n) : n;
  if (seed || observations.weight) {
    order.resize(n);
    std::iota(order.begin(), order.end(), 0);
    if (observations.weight) std::erase_if(order, [&](Index i) { return !(observations.weight[i] > 0); });
    if (order.empty()) return Array::Zero(outputs());
    if (seed)
      Random(*seed + static_cast<std::uint64_t>(state[0])).shuffle_front(std::span(order), std::ssize(order));
  }
  const Batch batch = order.empty() ? Batch::all(n) : Batch::from_indices(order);
  const double mean_weight = (state[1] += weight) / (state[0] += batch.size());
  const bool is_sorted =
      add_targets(state, {std::span(observations.target, n), observations.weight, batch.size(), weight});
  std::unique_ptr<Loss> current_loss;
  std::unique_ptr<Learner> current_learner;  // of a regression's one output, with the current epsilon
  if (options_.has_default_epsilon) {
    LossOptions current_options = loss_options_;
    current_options.epsilon = get_footer(state).statistics.get_epsilon();
    current_loss = make_loss(current_options);
    current_learner = make_learner(*current_loss);
  }

  const int task_count =
      std::min<int>(executor.choose_task_count(4.0 * n * outputs() * x.estimate_row_cycles(1)), outputs());
  // Dense rows are loaded once for all outputs of a task. With sparse rows, cache misses on the state
  // dominate, so each output gets its own pass.
  const Index pass_count = x.is_sparse() && !options_.is_dense ? outputs() : task_count;
  const bool prefetches_state = x.is_sparse() && !options_.is_dense && options_.learning_rate == "auto" &&
                                columns() > kMaxCachedColumnCount;
  PartialSums losses(outputs(), task_count);
  executor.run(task_count, [&](int task_index) {
    std::vector<Workspace> workspaces(outputs());
    const std::unique_ptr<Block> block = x.make_block();
    Buffer<double> scratch;
    for (Index pass = task_index; pass < pass_count; pass += task_count) {
      for (Index k = pass; k < outputs(); k += pass_count) {
        workspaces[k].null_model = get_null_model(state, k);
        workspaces[k].is_sorted = is_sorted;
        learners_[k]->begin_chunk(get_learner_state(state, k), workspaces[k]);
      }
      for_each_row_block(batch, 0, 1, x.get_block_row_count(1), executor, [&](Index, const RowIndices& rows) {
        executor.check_cancellation();  // with hundreds of outputs, one block takes milliseconds
        block->load(rows);
        for (Index i = 0; i < rows.lookahead_count && !rows.consecutive; ++i)
          __builtin_prefetch(observations.target + rows.index[rows.count + i]);
        for (Index k = pass; k < outputs(); k += pass_count) {
          if (!is_stopped.empty() && is_stopped[k]) continue;
          const Learner& learner = current_learner ? *current_learner : *learners_[k];
          double* const learner_state = get_learner_state(state, k);
          for (Index i = 0; i < rows.count; ++i) {
            const Index index = rows.index[i];
            const SparseRow entries = block->entries(i);
            entries.prefetch_lookahead();
            const SparseRow next =
                prefetches_state && i + 1 < rows.count ? block->entries(i + 1) : SparseRow{};
            const Example row{entries.values,
                              x.is_sparse() ? entries.columns : nullptr,
                              entries.size,
                              observations.target[index],
                              observations.weight ? observations.weight[index] : 1,
                              mean_weight,
                              observations.offset ? observations.offset_at(index, k) : 0,
                              {next.columns, static_cast<size_t>(next.size)}};
            scratch.resize(3 * (options_.is_dense ? columns() + 8 : row.size));
            workspaces[k].scratch = scratch.data();
            losses.get_task_sums(task_index)[k] +=
                row.weight * learner.update(learner_state, row, workspaces[k]);
          }
        }
      });
      for (Index k = pass; k < outputs(); k += pass_count)
        learners_[k]->flush_workspace(get_learner_state(state, k), workspaces[k]);
    }
  });
  return losses.compute_total() / weight;
}

void Stream::read_coefficients(const double* state, std::span<const Index> column_indices,
                               double* coefficients, double* intercepts, Executor& executor) const {
  const Index selected_count = column_indices.data() ? std::ssize(column_indices) : columns();
  const int task_count =
      std::min<int>(executor.choose_task_count(3.0 * outputs() * selected_count), outputs());
  executor.run(task_count, [&](int task_index) {
    for (Index k = task_index; k < outputs(); k += task_count)
      intercepts[k] = learners_[k]->read_coefficients(get_learner_state(state, k), column_indices,
                                                      coefficients + k * selected_count);
  });
}

}  // namespace fastsgd
