#pragma once

#include <mutex>

#include "data/row_blocks.hpp"

namespace fastsgd {

// The validated and preprocessed X, with its statistics. It is independent of targets and penalties, so one
// Dataset serves many fits. It has scratch space for one at a time, so concurrent fits each take a view.
class Dataset {
 public:
  // With `should_center`, kernels operate on X minus shift(), which requires a model with an intercept. Rows
  // whose `weight` is 0 may hold any values, and affect neither the shift nor the statistics.
  Dataset(std::unique_ptr<Matrix> matrix, bool should_center, Executor& executor,
          const double* weight = nullptr);
  // The same matrix, with statistics from the rows of positive `weight`.
  Dataset(const Dataset& other, const double* weight);

  // A view that shares the matrix and the statistics, and runs on `executor`.
  Dataset(const Dataset& other, Executor& executor);

  const Matrix& matrix() const { return *matrix_; }
  Index rows() const { return matrix_->rows(); }
  Index columns() const { return matrix_->columns(); }
  Executor& executor() const { return executor_; }

  // The unweighted mean square of each column of the shifted X.
  auto mean_square() { return get_moments().col(0); }
  // E x^4 / E x^2 for each column: approximately the square of a nonzero entry, at any density.
  Array compute_typical_squares();

  // The squared norm of each row of the shifted X.
  Array compute_squared_row_norms();
  // The mean squared row norm in `metric`, from a sample. An empty `metric` means all ones.
  double estimate_mean_squared_norm(const Array& metric);
  // A null `weight` means all ones. It must be 0 wherever the constructor's `weight` was.
  ColumnSums compute_column_sums(const double* weight);

  // Up to `max_count` of the densest columns of a sparse matrix, ascending. Empty for a dense matrix.
  std::vector<Index> find_densest_columns(Index max_count);

  // The rows of positive weight.
  Batch get_included_rows() const {
    return shared_->included_rows.empty() ? Batch::all(rows()) : Batch::from_indices(shared_->included_rows);
  }
  // A stratified batch. On disk it consists of long runs, but enough of them to represent sorted rows.
  Batch sample(Index size, std::uint64_t seed) const {
    return Batch::stratified(rows(), size, seed, matrix_->is_on_disk() ? std::max<Index>(size / 256, 1) : 1);
  }

  int choose_task_count(const Batch& batch, Index output_count) const {
    return executor_.choose_task_count(batch.size() * (matrix_->estimate_row_cycles(output_count) +
                                                       (batch.is_full() ? 0 : kRandomAccessCycles)));
  }

  // Loads each block of one task's range of the batch, and calls visit(block, position, rows).
  template <class Visit>
  void for_each_block(const Batch& batch, int task_index, int task_count, Index output_count, Visit&& visit) {
    if (!blocks_[task_index]) blocks_[task_index] = matrix_->make_block();
    Block& block = *blocks_[task_index];
    for_each_row_block(batch, task_index, task_count, matrix_->get_block_row_count(output_count), executor_,
                       [&](Index position, const RowIndices& rows) {
                         block.load(rows);
                         visit(block, position, rows);
                       });
  }

  // Iterates over the batch in parallel. visit(task_index, block, position, rows, g) adds to g, which has the
  // kernels' layout, and `total` (columns x outputs) receives the sum over the tasks.
  template <class Visit>
  void accumulate(const Batch& batch, Index output_count, double* total, Visit&& visit) {
    const int task_count = choose_task_count(batch, output_count);
    for (int task_index = 0; task_index < task_count; ++task_index)
      partial_sums_[task_index].resize(matrix_->layout(output_count).size);
    executor_.run(task_count, [&](int task_index) {
      partial_sums_[task_index].array().setZero();
      for_each_block(batch, task_index, task_count, output_count,
                     [&](Block& block, Index position, const RowIndices& rows) {
                       visit(task_index, block, position, rows, partial_sums_[task_index].data());
                     });
    });
    sum_packed(*matrix_, std::span(partial_sums_).first(task_count), output_count, executor_, total);
  }

  // Copies coefficients (columns x outputs) into the kernels' layout.
  void pack_coefficients(const double* coefficients, Index output_count, Buffer<double>& packed) const {
    pack_coefficient_matrix(*matrix_, coefficients, output_count, executor_, packed);
  }

 private:
  static constexpr double kRandomAccessCycles = 120;  // memory latency of a non-consecutive row

  // Each field is written once.
  struct SharedStatistics {
    std::vector<Index> included_rows;           // empty if all rows have positive weight
    std::optional<ColumnSums> unweighted_sums;  // if the first pass computed them
    std::mutex moments_mutex;
    Moments moments;  // empty until first use
  };

  void find_included_rows(const double* weight);
  const Moments& get_moments();

  std::shared_ptr<Matrix> matrix_;
  Executor& executor_;
  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<Buffer<double>> partial_sums_;
  std::shared_ptr<SharedStatistics> shared_ = std::make_shared<SharedStatistics>();
};

}  // namespace fastsgd
