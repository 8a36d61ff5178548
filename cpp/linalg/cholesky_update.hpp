#pragma once

#include "parallel/executor.hpp"

namespace fastsgd {

// Updates the lower triangular L to the factor of L L' + V V' by Householder reflections, and overwrites V. V
// V' is never formed, so a small eigenvalue keeps twice as many significant digits.
void update_cholesky_factor(Eigen::Ref<ColMajorMatrix> lower, Eigen::Ref<ColMajorMatrix> v,
                            Executor* executor = nullptr);

}  // namespace fastsgd
