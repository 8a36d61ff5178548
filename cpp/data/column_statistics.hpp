#pragma once

#include "data/dataset.hpp"

namespace fastsgd {

// Weighted statistics of the unshifted X. They do not depend on its storage format.
struct ColumnStatistics {
  Vector nonzero_fraction;
  Vector mean;
  Vector variance;  // exactly 0 for a constant column
};

// A null weight array means all ones.
ColumnStatistics compute_column_statistics(Dataset& data, const double* weight);

}  // namespace fastsgd
