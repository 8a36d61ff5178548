#pragma once

#include "data/dataset.hpp"

namespace fastsgd {

// Fills the lower triangle of `products` with X diag(metric) X'.
void compute_row_products(Dataset& data, const Array& metric, Eigen::Ref<ColMajorMatrix> products);

// Copies `columns` of X into the first columns of `out`.
void copy_columns(Dataset& data, std::span<const Index> columns, Eigen::Ref<RowMajorMatrix> out);

}  // namespace fastsgd
