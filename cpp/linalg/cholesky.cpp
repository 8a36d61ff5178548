// Eigen's factorizations and triangular solves are instantiated only here: they dominate the compile time.
#include "linalg/cholesky.hpp"

#include <Eigen/Cholesky>

#include "base/random.hpp"
#include "base/simd.hpp"
#include "linalg/cholesky_update.hpp"

namespace fastsgd {
namespace {

// Copies one strict triangle onto the other, in cache-sized tiles.
template <bool ToUpper>
void mirror_triangle(Eigen::Map<ColMajorMatrix> a) {
  constexpr Index kTileSize = 16;
  for (Index left = 0; left < a.cols(); left += kTileSize) {
    for (Index top = left; top < a.rows(); top += kTileSize) {
      for (Index j = left; j < std::min(left + kTileSize, a.cols()); ++j) {
        for (Index i = std::max(top, j + 1); i < std::min(top + kTileSize, a.rows()); ++i) {
          (ToUpper ? a(j, i) : a(i, j)) = ToUpper ? a(i, j) : a(j, i);
        }
      }
    }
  }
}

// Blocked right-looking Cholesky. The panel solve and the trailing update run in parallel.
bool factor_in_place(Eigen::Map<ColMajorMatrix> a, Executor* executor) {
  constexpr Index kPanelWidth = 96, kMaxSinglePanelSize = 1024;
  const Index size = a.rows();
  for (Index first = 0; first < size; first += kPanelWidth) {
    const bool is_serial = !executor || executor->threads() == 1 || size - first <= 3 * kPanelWidth;
    const Index width = is_serial && size - first <= kMaxSinglePanelSize ? size - first : kPanelWidth;
    const Index next = first + width, trailing_size = size - next;
    Eigen::Ref<ColMajorMatrix> diagonal_block = a.block(first, first, width, width);
    if (Eigen::LLT<Eigen::Ref<ColMajorMatrix>>(diagonal_block).info() != Eigen::Success) return false;
    if (trailing_size == 0) break;
    Eigen::Ref<ColMajorMatrix> panel = a.block(next, first, trailing_size, width),
                               trailing = a.bottomRightCorner(trailing_size, trailing_size);
    const int task_count = executor ? executor->threads() : 1;
    const auto run = [&](auto&& task) { executor ? executor->run(task_count, task) : task(0); };
    run([&](int task_index) {
      const Index top = get_task_begin(trailing_size, task_index, task_count);
      auto rows = panel.middleRows(top, get_task_begin(trailing_size, task_index + 1, task_count) - top);
      diagonal_block.transpose().triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(rows);
    });
    run([&](int task_index) {  // strips of equal area
      const auto get_strip_begin = [&](int strip) {
        return trailing_size - static_cast<Index>(trailing_size * std::sqrt(1 - 1.0 * strip / task_count));
      };
      const Index left = get_strip_begin(task_index), count = get_strip_begin(task_index + 1) - left,
                  rows_below = trailing_size - left - count;
      trailing.block(left, left, count, count)
          .selfadjointView<Eigen::Lower>()
          .rankUpdate(panel.middleRows(left, count), -1);
      trailing.block(left + count, left, rows_below, count).noalias() -=
          panel.bottomRows(rows_below) * panel.middleRows(left, count).transpose();
    });
    if (executor) executor->check_cancellation();
  }
  return true;
}

}  // namespace

void Cholesky::subtract_outer(const ColMajorMatrix& v, Executor& executor) {
  const int task_count =
      std::clamp<Index>(v.cols() / (2 * size_ + 16), 1, executor.choose_task_count(0.1 * v.size() * size_));
  std::vector<ColMajorMatrix> sums(task_count, ColMajorMatrix::Zero(size_, size_));
  executor.run(task_count, [&](int task_index) {
    constexpr Index kPanelWidth = 512;
    const Index end = get_task_begin(v.cols(), task_index + 1, task_count);
    for (Index first = get_task_begin(v.cols(), task_index, task_count); first < end; first += kPanelWidth) {
      sums[task_index].selfadjointView<Eigen::Lower>().rankUpdate(
          v.middleCols(first, std::min(kPanelWidth, end - first)));
      executor.check_cancellation();
    }
  });
  for (const ColMajorMatrix& sum : sums) matrix() -= sum;
}

void Cholesky::set_diagonal(const Array& diagonal, const Array& fallback_diagonal) {
  diagonal_ = diagonal.max(0.0);
  sqrt_diagonal_ = (diagonal_ > kZeroDiagonalThreshold).select(diagonal_, fallback_diagonal).sqrt();
}

void Cholesky::regularize_factor(const Array& fallback_diagonal, double ridge, Executor& executor) {
  auto l = matrix();
  set_diagonal(l.rowwise().squaredNorm(), fallback_diagonal);
  l.array().colwise() /= sqrt_diagonal_;
  ColMajorMatrix ridge_factor = std::sqrt(ridge_ = ridge) * ColMajorMatrix::Identity(size_, size_);
  update_cholesky_factor(l, ridge_factor, &executor);
}

void Cholesky::factor(const Array& fallback_diagonal, Executor* executor) {
  auto a = matrix();
  set_diagonal(a.diagonal(), fallback_diagonal);
  const Array scale = sqrt_diagonal_.inverse();
  for (Index j = 0; j < size_; ++j) a.col(j).tail(size_ - j).array() *= scale.tail(size_ - j) * scale[j];
  mirror_triangle<true>(a);
  // The last ridge makes any finite matrix diagonally dominant.
  for (ridge_ = kMinRidge; ridge_ < 1e6; ridge_ *= 100) {
    a.diagonal() = diagonal_ * scale.square() + ridge_;
    if (factor_in_place(a, executor)) return;
    mirror_triangle<false>(a);
  }
  a.triangularView<Eigen::Lower>().setZero();
  a.diagonal().setConstant(std::sqrt(ridge_));
}

void Cholesky::restore() {
  auto a = matrix();
  mirror_triangle<false>(a);
  for (Index j = 0; j < size_; ++j)
    a.col(j).tail(size_ - j).array() *= sqrt_diagonal_.tail(size_ - j) * sqrt_diagonal_[j];
  a.diagonal() = diagonal_;
}

void Cholesky::solve_scaled(Vector& v) const {
  const auto l = get_scaled_factor();
  l.triangularView<Eigen::Lower>().solveInPlace(v);
  l.transpose().triangularView<Eigen::Upper>().solveInPlace(v);
}

Vector Cholesky::solve(const Vector& b, double round_off) const {
  Vector v = b.array() / sqrt_diagonal_;
  const Vector null_component = round_off > 0 ? compute_null_component(v) : Vector();
  const bool drops_null_component = round_off > 0 && null_component.squaredNorm() <= round_off;
  if (drops_null_component) v -= null_component;
  solve_scaled(v);
  // Round-off in the zero eigenvalues leaves about a thousandth of that component, which the solve has
  // amplified.
  if (drops_null_component) v -= compute_null_component(v);
  return v.array() / sqrt_diagonal_;
}

ColMajorMatrix Cholesky::get_lower_factor() const {
  return sqrt_diagonal_.matrix().asDiagonal() *
         ColMajorMatrix(get_scaled_factor().triangularView<Eigen::Lower>());
}

Vector Cholesky::solve_upper(Vector b) const {
  get_scaled_factor().transpose().triangularView<Eigen::Upper>().solveInPlace(b);
  return b.array() / sqrt_diagonal_;
}

double Cholesky::estimate_smallest_eigenvalue() const {
  Vector v = Vector::NullaryExpr(size_, [](Index j) { return random_uniform(0, j) - 0.5; });
  v = (diagonal_ > kZeroDiagonalThreshold)
          .select(v, 0.0);  // a zero column does not indicate ill-conditioning
  solve_scaled(v);
  v.normalize();
  solve_scaled(v);
  return 1 / v.norm();
}

Vector Cholesky::compute_null_component(Vector scaled) const {
  // ridge / (eigenvalue + ridge) is 1 on the null space and tiny elsewhere.
  for (int iteration = 0; iteration < 3; ++iteration) {
    solve_scaled(scaled);
    scaled *= ridge_;
  }
  return scaled;
}

double estimate_cholesky_cycles(double size) { return size * size * (4 + size / (5.0 * simd::kLanes)); }

Vector solve_symmetric(const ColMajorMatrix& lower, const Vector& b) {
  Cholesky cholesky(b.size());
  cholesky.matrix() = lower;
  cholesky.factor(Array::Ones(b.size()), nullptr);
  return cholesky.solve(b);
}

}  // namespace fastsgd
