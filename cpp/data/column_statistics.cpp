#include "data/column_statistics.hpp"

namespace fastsgd {
namespace {

// Below this fraction of the mean square, E x^2 - (E x)^2 loses too many digits to cancellation.
constexpr double kMinVarianceFraction = 1e-5;

// A second pass, with the values shifted by those of one row.
void recompute_variances(Dataset& data, const double* weight, std::span<const Index> columns,
                         Vector& variances) {
  std::vector<Index> slots(data.columns(), -1);
  for (size_t slot = 0; slot < columns.size(); ++slot) slots[columns[slot]] = slot;
  Array values(columns.size()), origin, sums = Array::Zero(columns.size()), squares = sums;
  double total_weight = 0;
  data.for_each_block(data.get_included_rows(), 0, 1, 1, [&](Block& block, Index, const RowIndices& rows) {
    for (Index i = 0; i < rows.count; ++i) {
      const double w = weight ? weight[rows.index[i]] : 1;
      if (w == 0) continue;
      const SparseRow row = block.entries(i);
      if (data.matrix().is_sparse()) {
        values.setZero();
        row.for_each([&](Index, Index j, double x) {
          if (slots[j] >= 0) values[slots[j]] = x;
        });
      } else {
        values = Array::Map(row.values, row.size)(columns);
      }
      if (origin.size() == 0) origin = values;
      total_weight += w;
      sums += w * (values - origin);
      squares += w * (values - origin).square();
    }
  });
  variances(columns) = (squares / total_weight - (sums / total_weight).square()).max(0.0);
}

}  // namespace

ColumnStatistics compute_column_statistics(Dataset& data, const double* weight) {
  const ColumnSums sums = data.compute_column_sums(weight);
  ColumnStatistics statistics{(1 - sums.col(3)).max(0.0), sums.col(2), sums.col(0) - sums.col(2).square()};
  statistics.mean.head(data.matrix().shift().size()) += data.matrix().shift();
  std::vector<Index> inexact_columns;
  for (Index j = 0; j < data.columns(); ++j) {
    if (statistics.variance[j] < kMinVarianceFraction * sums(j, 0)) inexact_columns.push_back(j);
  }
  if (!inexact_columns.empty()) recompute_variances(data, weight, inexact_columns, statistics.variance);
  // The weighted fraction of zeros in an all-zero column is 1 only up to round-off.
  statistics.nonzero_fraction =
      (statistics.variance.array() == 0)
          .select((statistics.mean.array() != 0).cast<double>(), statistics.nonzero_fraction);
  return statistics;
}

}  // namespace fastsgd
