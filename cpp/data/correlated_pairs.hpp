#pragma once

#include "data/packed_columns.hpp"

namespace fastsgd {

// Pairs of `columns` with similar sparsity patterns, such as a word and the phrase in which it usually
// occurs. Each pair holds indices into `columns`. A column may be in several pairs.
std::vector<std::pair<Index, Index>> find_correlated_pairs(const PackedColumns& packed,
                                                           std::span<const Index> columns,
                                                           Executor& executor);

}  // namespace fastsgd
