#include "linalg/cholesky_update.hpp"

namespace fastsgd {

void update_cholesky_factor(Eigen::Ref<ColMajorMatrix> lower, Eigen::Ref<ColMajorMatrix> v,
                            Executor* executor) {
  constexpr Index kStripWidth = 32;  // columns that stay in cache together
  const Index size = lower.rows();
  Vector workspace(size);
  for (Index first = 0; first < v.cols(); first += kStripWidth) {
    if (executor) executor->check_cancellation();
    auto strip = v.middleCols(first, std::min(kStripWidth, v.cols() - first));
    for (Index j = 0; j < size; ++j) {
      const double squared_norm = strip.row(j).squaredNorm();
      if (squared_norm < 1e-300) continue;
      const double pivot = std::sqrt(lower(j, j) * lower(j, j) + squared_norm),
                   reflector_head = lower(j, j) + pivot;
      const Index tail_size = size - j - 1;
      auto column = lower.col(j).tail(tail_size);
      auto w = workspace.head(tail_size);
      w = column;
      for (Index c = 0; c < strip.cols(); ++c)
        w += strip(j, c) / reflector_head * strip.col(c).tail(tail_size);
      for (Index c = 0; c < strip.cols(); ++c) strip.col(c).tail(tail_size) -= strip(j, c) / pivot * w;
      column = reflector_head / pivot * w - column;
      lower(j, j) = pivot;
    }
  }
}

}  // namespace fastsgd
