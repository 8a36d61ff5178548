#include "solver/dual/thread_coefficients.hpp"

namespace fastsgd {

ThreadCoefficients::ThreadCoefficients(Dataset& data, Index output_count, const Array& metric,
                                       int thread_count)
    : data_(data),
      output_count_(output_count),
      is_interleaved_(metric.size() > 0 && output_count == 1 && data.matrix().is_sparse()),
      copies_(thread_count) {
  if (metric.size() > 0 && !is_interleaved_) data.pack_coefficients(metric.data(), 1, metric_);
  if (thread_count > 1) inverse_metric_ = metric.inverse();
  const Index size = data.matrix().layout(output_count).size;
  if (thread_count > 1) merged_.resize(size);
  for (Copy& copy : copies_) copy.values.resize(is_interleaved_ ? 2 * size : size);
  data.executor().run(thread_count, [&](int thread) {
    Buffer<double>& values = copies_[thread].values;
    values.array().setZero();
    for (Index j = 0; is_interleaved_ && j < size; ++j) values[2 * j + 1] = metric[j];
    const Index first = get_task_begin(merged_.size(), thread, thread_count);
    merged_.array()
        .segment(first, get_task_begin(merged_.size(), thread + 1, thread_count) - first)
        .setZero();
  });
}

void ThreadCoefficients::multiply_row(int thread, const Block& block, Index i, double* z,
                                      double& squared_norm) {
  Copy& copy = copies_[thread];
  if (!is_interleaved_) {
    block.multiply_row(i, copy.values.data(), output_count_, z);
    if (std::isnan(squared_norm))
      squared_norm =
          metric_.size() > 0 ? block.squared_norm_in_metric(i, metric_.data()) : block.squared_norm(i);
    return;
  }
  using Pair = simd::VectorOf<double, 16>::type;
  const SparseRow row = block.entries(i);
  row.prefetch_lookahead(row.size);
  copy.scaled_row.resize(row.size);
  double* __restrict const scaled = copy.scaled_row.data();
  const double* const pairs = copy.values.data();
  double sums[2] = {};
  row.for_each([&](Index e, Index j, double x) {
    const Pair product = x * simd::load<Pair>(pairs + 2 * j);
    std::swap(sums[0] += product[0], sums[1]);
    scaled[e] = product[1];
  });
  *z = sums[0] + sums[1];
  if (!std::isnan(squared_norm)) return;
  squared_norm = 0;
  for (Index e = 0; e < row.size; ++e) squared_norm += scaled[e] * row.values[e];
}

void ThreadCoefficients::add_row(int thread, const Block& block, Index i, const double* factors) {
  Copy& copy = copies_[thread];
  double* __restrict const w = copy.values.data();
  if (metric_.size() > 0) return block.add_row_in_metric(i, metric_.data(), factors, output_count_, w);
  if (!is_interleaved_) return block.add_row(i, factors, output_count_, w);
  const SparseRow row = block.entries(i);
  const double factor = *factors, *const scaled = copy.scaled_row.data();
  for (Index e = 0; e < row.size; ++e) w[2 * Index{row.columns[e]}] += factor * scaled[e];
}

// Over the indices [first, end) of the matrix's layout, in chunks that stay in cache.
template <int Stride>
double ThreadCoefficients::merge_range(Index first, Index end, int task_count, double weight) {
  const CoefficientLayout layout = data_.matrix().layout(output_count_);
  // A chunk is whole features of a sparse layout, or part of one output of a dense layout.
  const bool is_by_feature = layout.feature_stride > 1;
  const Index max_size = round_up(512, layout.feature_stride),
              period = is_by_feature || output_count_ == 1 ? layout.size : layout.output_stride;
  double squared_norm = 0;
  for (Index size; first < end; first += size) {
    size = std::min({max_size, end - first, period - first % period});
    const auto get_chunk = [&](int copy) {
      return Eigen::Map<Array, 0, Eigen::InnerStride<Stride>>(&copies_[copy].values[Stride * first], size);
    };
    Eigen::Map<Array> w(&merged_[first], size);
    w = (1 - task_count * weight) * w + weight * get_chunk(0);
    for (int copy = 1; copy < task_count; ++copy) w += weight * get_chunk(copy);
    for (int copy = 0; copy < get_thread_count(); ++copy) get_chunk(copy) = w;
    const Index feature = first % period / layout.feature_stride,
                count = std::clamp<Index>(inverse_metric_.size() - feature, 0, size / layout.feature_stride);
    if (inverse_metric_.size() == 0) {
      squared_norm += w.square().sum();
    } else if (is_by_feature) {
      for (Index j = 0; j < count; ++j)
        squared_norm +=
            inverse_metric_[feature + j] * w.segment(j * layout.feature_stride, output_count_).square().sum();
    } else if (count > 0) {
      squared_norm += (w.head(count).square() * inverse_metric_.segment(feature, count)).sum();
    }
  }
  return squared_norm;
}

double ThreadCoefficients::merge(int task_count, double weight) {
  const int thread_count = get_thread_count();
  const Index stride = data_.matrix().layout(output_count_).feature_stride;
  PartialSums norms(1, thread_count);
  data_.executor().run(thread_count, [&](int thread) {
    const Index first = stride * get_task_begin(merged_.size() / stride, thread, thread_count),
                end = stride * get_task_begin(merged_.size() / stride, thread + 1, thread_count);
    *norms.get_task_sums(thread) = is_interleaved_ ? merge_range<2>(first, end, task_count, weight)
                                                   : merge_range<1>(first, end, task_count, weight);
  });
  return norms.compute_total()[0];
}

void ThreadCoefficients::scale(double factor) {
  for (Copy& copy : copies_) {
    for (Index index = 0; index < copy.values.size(); index += 1 + is_interleaved_)
      copy.values[index] *= factor;
  }
  merged_.array() *= factor;
}

void ThreadCoefficients::copy_to(double* coefficients) const {
  const Buffer<double>& values = copies_[0].values;
  if (!is_interleaved_)
    return sum_packed(data_.matrix(), {&values, 1}, output_count_, data_.executor(), coefficients);
  for (Index j = 0; j < data_.columns(); ++j) coefficients[j] = values[2 * j];
}

}  // namespace fastsgd
