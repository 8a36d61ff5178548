#include "data/outliers.hpp"

#include <bit>

namespace fastsgd {
namespace {

constexpr double kMinRatio = 1e4;
constexpr Index kDenseSampleRows = 2048;

// The geometric mean of each column's nonzero magnitudes, to within a factor of 2; infinite if the sample has
// none.
Array compute_typical_magnitudes(Dataset& data) {
  const Batch included_rows = data.get_included_rows();
  std::vector<Index> sample(data.matrix().is_sparse() ? 0 : std::min(kDenseSampleRows, included_rows.size()));
  Batch::stratified(included_rows.size(), std::ssize(sample), 0)
      .get_row_indices(0, std::ssize(sample), sample.data());
  for (Index& index : sample) included_rows.get_row_indices(index, 1, &index);
  Eigen::Array2Xd sums = Eigen::Array2Xd::Zero(2, data.columns());  // sums of binary exponents, and counts
  data.for_each_block(sample.empty() ? included_rows : Batch::from_indices(sample), 0, 1, 1,
                      [&](Block& block, Index, const RowIndices& rows) {
                        for (Index i = 0; i < rows.count; ++i) {
                          block.entries(i).for_each([&](Index, Index j, double x) {
                            if (x == 0) return;
                            sums(0, j) +=
                                static_cast<int>(std::bit_cast<std::uint64_t>(x) >> 52 & 0x7ff) - 1023;
                            sums(1, j) += 1;
                          });
                        }
                      });
  return (sums.row(1) > 0)
      .select((std::numbers::ln2 * sums.row(0) / sums.row(1)).exp(), kInfinity)
      .transpose();
}

}  // namespace

bool has_dominant_rows(Dataset& data, const double* weight) {
  constexpr double kMinEntryRatio = 1e6, kMinWeightRatio = 1e15;
  if (weight) {
    const auto weights = Array::Map(weight, data.rows());
    const double mean_log = (weights > 0).select(weights.log(), 0.0).sum() / (weights > 0).count();
    if (weights.maxCoeff() > kMinWeightRatio * std::exp(mean_log)) return true;
  }
  const Array largest = data.compute_typical_squares().sqrt();
  const auto is_candidate = (largest > kMinEntryRatio * compute_typical_magnitudes(data)).eval();
  if (!is_candidate.any()) return false;
  // Values that decay smoothly to zero, such as kernel features, populate the range below the maximum.
  // Outliers leave it empty.
  Array intermediate_counts = Array::Zero(data.columns()), small_counts = intermediate_counts;
  data.for_each_block(data.get_included_rows(), 0, 1, 1, [&](Block& block, Index, const RowIndices& rows) {
    for (Index i = 0; i < rows.count; ++i) {
      block.entries(i).for_each([&](Index, Index j, double x) {
        if (x != 0 && std::abs(x) < 1e-3 * largest[j])
          ++(std::abs(x) > 1e-6 * largest[j] ? intermediate_counts : small_counts)[j];
      });
    }
  });
  return (is_candidate && intermediate_counts < 0.01 * small_counts).any();
}

std::vector<Outlier> find_outliers(Dataset& data) {
  const Array typical = compute_typical_magnitudes(data);
  std::vector<Outlier> outliers;
  if (!(data.compute_typical_squares().sqrt() > 0.1 * kMinRatio * typical).any()) return outliers;
  data.for_each_block(data.get_included_rows(), 0, 1, 1, [&](Block& block, Index, const RowIndices& rows) {
    for (Index i = 0; i < rows.count; ++i) {
      Outlier largest{rows.index[i], -1, kMinRatio};
      block.entries(i).for_each([&](Index, Index j, double x) {
        if (std::abs(x) > largest.ratio * typical[j]) largest = {rows.index[i], j, std::abs(x) / typical[j]};
      });
      if (largest.column >= 0) outliers.push_back(largest);
    }
  });
  if (10 * std::ssize(outliers) > data.get_included_rows().size()) outliers.clear();
  return outliers;
}

}  // namespace fastsgd
