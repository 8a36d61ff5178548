#include "data/matrix.hpp"

namespace fastsgd {

namespace {

// Calls visit(index in a row-major columns x outputs matrix, index in `layout`) for every coefficient.
template <class Visit>
void for_each_coefficient(Index column_count, Index output_count, const CoefficientLayout& layout,
                          Executor& executor, Visit&& visit) {
  const int task_count = executor.choose_task_count(static_cast<double>(column_count * output_count));
  executor.run(task_count, [&](int task_index) {
    const Index first = get_task_begin(column_count, task_index, task_count),
                last = get_task_begin(column_count, task_index + 1, task_count);
    if (output_count == 1) {
      for (Index j = first; j < last; ++j) visit(j, j);
      return;
    }
    for (Index j = first; j < last; ++j) {
      for (Index k = 0; k < output_count; ++k)
        visit(j * output_count + k, j * layout.feature_stride + k * layout.output_stride);
    }
  });
}

}  // namespace

void pack_coefficient_matrix(const Matrix& x, const double* coefficients, Index output_count,
                             Executor& executor, Buffer<double>& packed) {
  const CoefficientLayout layout = x.layout(output_count);
  if (packed.size() != layout.size) packed.assign_zeros(layout.size);
  double* to = packed.data();
  for_each_coefficient(x.columns(), output_count, layout, executor,
                       [=](Index index, Index packed_index) { to[packed_index] = coefficients[index]; });
}

void sum_packed(const Matrix& x, std::span<const Buffer<double>> partial_sums, Index output_count,
                Executor& executor, double* coefficients) {
  for (size_t task_index = 0; task_index < partial_sums.size(); ++task_index) {
    const double* from = partial_sums[task_index].data();
    for_each_coefficient(
        x.columns(), output_count, x.layout(output_count), executor, [=](Index index, Index packed_index) {
          coefficients[index] = (task_index > 0 ? coefficients[index] : 0.0) + from[packed_index];
        });
  }
}

void throw_invalid_value(double value, Index row, Index column) {
  const char* cause = std::isnan(value) ? "NaN" : std::isinf(value) ? "infinity" : "a value beyond 1e140";
  throw std::invalid_argument(std::string("X contains ") + cause + " at row " + std::to_string(row) +
                              ", column " + std::to_string(column));
}

}  // namespace fastsgd
