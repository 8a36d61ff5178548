#pragma once

#include <doctest/doctest.h>
#include "base/random.hpp"
#include "loss/loss.hpp"

namespace fastsgd {

// Uniform on [-1, 1).
inline ColMajorMatrix draw_matrix(Index row_count, Index column_count, std::uint64_t seed) {
  return ColMajorMatrix::NullaryExpr(row_count, column_count, [=](Index i, Index j) {
    return 2 * random_uniform(seed, i * column_count + j) - 1;
  });
}

inline Vector draw_vector(Index size, std::uint64_t seed) { return draw_matrix(size, 1, seed); }

inline LossOptions make_loss_options(std::string name, Index class_count, bool is_one_vs_rest = false) {
  return {std::move(name), class_count, is_one_vs_rest, 0.3, 1.5, 0.25};
}

}  // namespace fastsgd
