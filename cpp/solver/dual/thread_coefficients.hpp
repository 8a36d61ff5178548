#pragma once

#include "data/dataset.hpp"

namespace fastsgd {

// Dual ascent's coefficients: a copy for each thread, and the metric in which rows are added to them.
//
// Sparse rows are bound by memory latency. So with one output, each feature's metric is stored beside its
// coefficient, where it takes no further cache miss.
class ThreadCoefficients {
 public:
  // An empty metric is all ones. The coefficients start at 0.
  ThreadCoefficients(Dataset& data, Index output_count, const Array& metric, int thread_count);

  int get_thread_count() const { return std::ssize(copies_); }

  // z = w'x for row i of the block. If `squared_norm` is NaN, also sets it to the row's in the metric.
  void multiply_row(int thread, const Block& block, Index i, double* z, double& squared_norm);
  // w += metric * x * factors', for the row that this thread last multiplied.
  void add_row(int thread, const Block& block, Index i, const double* factors);

  // Sets every copy to w + weight * (the sum of the first `task_count` copies' changes). Returns |w|^2 in the
  // inverse metric.
  double merge(int task_count, double weight);
  void scale(double factor);
  // As a matrix with a row for each feature.
  void copy_to(double* coefficients) const;

 private:
  struct Copy {
    Buffer<double> values;
    Buffer<double> scaled_row;  // metric * x, if interleaved
  };
  template <int Stride>
  double merge_range(Index first, Index end, int task_count, double weight);

  Dataset& data_;
  Index output_count_;
  bool is_interleaved_;
  Buffer<double> metric_;     // in the layout of one output; empty where it is all ones or interleaved
  Array inverse_metric_;      // by feature; empty where it is all ones or there is one thread
  std::vector<Copy> copies_;  // in the matrix's layout, unless interleaved
  Buffer<double> merged_;     // after the last merge; empty for one thread
};

}  // namespace fastsgd
