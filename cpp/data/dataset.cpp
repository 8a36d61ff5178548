#include "data/dataset.hpp"

#include "data/formats/dense.hpp"

namespace fastsgd {

Dataset::Dataset(std::unique_ptr<Matrix> matrix, bool should_center, Executor& executor, const double* weight)
    : matrix_(std::move(matrix)),
      executor_(executor),
      blocks_(executor.threads()),
      partial_sums_(executor.threads()) {
  find_included_rows(weight);
  Matrix::Prepared prepared = matrix_->prepare(should_center, get_included_rows(), executor);
  if (prepared.replacement) matrix_ = std::move(prepared.replacement);
  if (prepared.moments && shared_->included_rows.empty()) shared_->moments = std::move(*prepared.moments);
  if (shared_->included_rows.empty()) shared_->unweighted_sums = std::move(prepared.sums);
}

Dataset::Dataset(const Dataset& other, const double* weight)
    : matrix_(other.matrix_),
      executor_(other.executor_),
      blocks_(executor_.threads()),
      partial_sums_(executor_.threads()) {
  find_included_rows(weight);
}

Dataset::Dataset(const Dataset& other, Executor& executor)
    : matrix_(other.matrix_),
      executor_(executor),
      blocks_(executor.threads()),
      partial_sums_(executor.threads()),
      shared_(other.shared_) {}

void Dataset::find_included_rows(const double* weight) {
  if (!weight || std::count(weight, weight + rows(), 0.0) == 0) return;
  for (Index i = 0; i < rows(); ++i) {
    if (weight[i] > 0) shared_->included_rows.push_back(i);
  }
}

const Moments& Dataset::get_moments() {
  const std::lock_guard lock(shared_->moments_mutex);
  if (shared_->moments.size() > 0) return shared_->moments;
  const Batch all = get_included_rows();
  const int task_count = choose_task_count(all, 1);
  std::vector<Buffer<double>> sums(task_count);  // each column's two sums are adjacent
  for (Buffer<double>& buffer : sums) buffer.resize(2 * columns());
  executor_.run(task_count, [&](int task_index) {
    sums[task_index].array().setZero();
    for_each_block(all, task_index, task_count, 1,
                   [sum = sums[task_index].data()](Block& block, Index, const RowIndices& rows) {
                     for (Index i = 0; i < rows.count; ++i) {
                       block.entries(i).for_each([sum](Index, Index j, double x) {
                         sum[2 * j] += x * x;
                         sum[2 * j + 1] += x * x * (x * x);
                       });
                     }
                   });
  });
  for (int task_index = 1; task_index < task_count; ++task_index) sums[0].array() += sums[task_index].array();
  Moments moments = sums[0].array().reshaped(2, columns()).transpose() / all.size();
  return shared_->moments = std::move(moments);
}

Array Dataset::compute_typical_squares() {
  const auto second_moment = get_moments().col(0);
  return (second_moment > 0)
      .select((get_moments().col(1) / second_moment).min(second_moment * rows()).max(second_moment), 0.0);
}

Array Dataset::compute_squared_row_norms() {
  const Batch all = Batch::all(rows());

  Array norms(round_up(rows(), 8));
  const int task_count = choose_task_count(all, 1);
  executor_.run(task_count, [&](int task_index) {
    for_each_block(all, task_index, task_count, 1, [&](Block& block, Index position, const RowIndices&) {
      block.compute_squared_norms(nullptr, &norms[position]);
    });
  });
  return norms.head(rows());
}

ColumnSums Dataset::compute_column_sums(const double* weight) {
  if (!weight && shared_->unweighted_sums) return *shared_->unweighted_sums;
  const Batch all = get_included_rows();
  const Index width = matrix_->layout(1).size;
  Array shift = Array::Zero(width);
  shift.head(matrix_->shift().size()) = matrix_->shift();
  const bool is_shifted = shift.any(), is_sparse = matrix_->is_sparse();
  const int task_count = choose_task_count(all, 1);
  std::vector<ColumnSums> sums(task_count);
  std::vector<Buffer<double>> records(is_sparse ? task_count : 0);  // each column's four sums are adjacent
  for (Buffer<double>& buffer : records) buffer.resize(4 * columns());
  const double weight_scale = weight ? 1 / simd::sum(weight, rows()) : 1.0 / rows();
  executor_.run(task_count, [&](int task_index) {
    is_sparse ? void(records[task_index].array().setZero()) : void(sums[task_index].setZero(width, 4));
    for_each_block(all, task_index, task_count, 1, [&](Block& block, Index, const RowIndices& rows) {
      double weights[kBlockRows];
      for (Index i = 0; i < rows.count; ++i)
        weights[i] = weight ? weight_scale * weight[rows.index[i]] : weight_scale;
      if (!is_sparse)
        return static_cast<DenseBlock&>(block).add_column_sums(weights, shift, sums[task_index]);
      for (Index i = 0; i < rows.count; ++i) {
        const SparseRow row = block.entries(i);
        double* const record = records[task_index].data();
        const double w = weights[i];
        for (Index e = 0; e < row.size; ++e) __builtin_prefetch(record + 4 * Index{row.columns[e]}, 1);
        row.for_each([&](Index, Index j, double x) {
          using Pair = simd::VectorOf<double, 16>::type;
          // A stored entry replaces an implicit one, which is 0 in X unless the column is shifted.
          const double zero_count_change = is_shifted ? is_unshifted_zero(x, shift[j]) - (shift[j] == 0)
                                           : x != 0   ? -1
                                                      : 0;
          double* const to = record + 4 * j;
          simd::store(to, simd::load<Pair>(to) + w * x * x * Pair{1, x * x});
          simd::store(to + 2, simd::load<Pair>(to + 2) + w * Pair{x, zero_count_change});
        });
      }
    });
  });
  for (int task_index = 1; task_index < task_count; ++task_index)
    is_sparse ? void(records[0].array() += records[task_index].array()) : void(sums[0] += sums[task_index]);
  ColumnSums total = is_sparse ? ColumnSums(records[0].array().reshaped(4, columns()).transpose())
                               : ColumnSums(sums[0].topRows(columns()));
  if (is_sparse) total.col(3) += (shift.head(columns()) == 0).cast<double>();
  const std::lock_guard lock(shared_->moments_mutex);
  if (!weight && shared_->moments.size() == 0) shared_->moments = total.leftCols(2);
  return total;
}

double Dataset::estimate_mean_squared_norm(const Array& metric) {
  Buffer<double> packed;
  if (metric.size() > 0) pack_coefficients(metric.data(), 1, packed);
  const Batch sample = Batch::stratified(rows(), std::clamp<Index>(rows() / 16, 8, 256), 0);
  double sum = 0;
  for_each_block(sample, 0, 1, 1, [&](Block& block, Index, const RowIndices& rows) {
    for (Index i = 0; i < rows.count; ++i)
      sum += metric.size() > 0 ? block.squared_norm_in_metric(i, packed.data()) : block.squared_norm(i);
  });
  return sum / sample.size();
}

std::vector<Index> Dataset::find_densest_columns(Index max_count) {
  if (!matrix_->is_sparse()) return {};
  constexpr Index kSampleRowCount = 2048;
  constexpr int kMinOccurrenceCount = 4;  // in the sample
  const Batch sample = Batch::stratified(rows(), kSampleRowCount, 0);
  std::vector<Index> sampled_columns;
  for_each_block(sample, 0, 1, 1, [&](Block& block, Index, const RowIndices& rows) {
    for (Index i = 0; i < rows.count; ++i) {
      const SparseRow row = block.entries(i);
      sampled_columns.insert(sampled_columns.end(), row.columns, row.columns + row.size);
    }
  });
  std::vector<std::uint16_t> counts(columns());
  std::vector<Index> densest;
  for (const Index j : sampled_columns) {
    if (++counts[j] == kMinOccurrenceCount) densest.push_back(j);
  }
  std::ranges::stable_sort(densest, std::greater{}, [&](Index j) { return counts[j]; });
  densest.resize(std::min<size_t>(densest.size(), max_count));
  std::ranges::sort(densest);
  return densest;
}

}  // namespace fastsgd
