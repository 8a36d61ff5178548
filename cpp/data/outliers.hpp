#pragma once

#include "data/dataset.hpp"

namespace fastsgd {

// A row with an entry far larger than the others in its column, such as a sentinel for a missing value.
struct Outlier {
  Index row;
  Index column;  // of its most extreme entry
  double ratio;  // of that entry to the column's typical nonzero magnitude, both after the shift
};

// Sorted by row. Empty if more than a tenth of the rows would be outliers.
std::vector<Outlier> find_outliers(Dataset& data);

// Counts the outliers that can stall Newton's method.
inline Index count_extreme_outliers(std::span<const Outlier> outliers) {
  return std::ranges::count_if(outliers, [](const Outlier& outlier) { return outlier.ratio > 1e6; });
}

// Whether some rows are so large, in a column or in weight, that the other rows are below the rounding error
// of sums. Then a sum that is zero up to round-off is inconclusive. A null `weight` means all ones.
bool has_dominant_rows(Dataset& data, const double* weight);

}  // namespace fastsgd
