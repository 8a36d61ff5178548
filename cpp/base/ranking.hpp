#pragma once

#include "base/types.hpp"

namespace fastsgd {

// The indices with the `count` lowest scores, in unspecified order.
inline std::vector<Index> select_lowest_scores(std::vector<std::pair<double, Index>> scored_indices,
                                               Index count) {
  const auto end = scored_indices.begin() + std::min(std::ssize(scored_indices), count);
  std::nth_element(scored_indices.begin(), end, scored_indices.end());
  std::vector<Index> indices;
  for (const auto& [score, index] : std::span(scored_indices.begin(), end)) indices.push_back(index);
  return indices;
}

}  // namespace fastsgd
