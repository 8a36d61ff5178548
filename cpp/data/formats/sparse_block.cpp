#include "base/simd.hpp"
#include "data/formats/sparse.hpp"
#include "data/gram.hpp"

namespace fastsgd {
namespace {

constexpr int kGroupLanes = std::min<int>(simd::kLanes, SparseBlock::kOutputGroup);
using Group = simd::VectorOf<double, kGroupLanes * sizeof(double)>::type;

// Calls visit(first output, number of Groups as a constant) over all the outputs.
template <class Visit>
void for_each_output_chunk(Index output_count, Visit&& visit) {
  for (Index k = 0; k < output_count;) {
    const Index group_count = simd::choose_chunk_size((output_count - k + kGroupLanes - 1) / kGroupLanes, 8);
    simd::dispatch_constant<8>(group_count, [&](auto count) { visit(k, count); });
    k += group_count * kGroupLanes;
  }
}

void multiply_outputs(const SparseRow row, const double* w, Index output_count, double* z, Index z_stride) {
  const Index feature_stride = round_up(output_count, SparseBlock::kOutputGroup);
  for_each_output_chunk(output_count, [&](Index first, auto group_count) {
    Group sums[group_count()] = {};
    for (Index e = 0; e < row.size; ++e) {
      const double* from = w + row.columns[e] * feature_stride + first;
      for (int v = 0; v < group_count; ++v)
        sums[v] += row.values[e] * simd::load<Group>(from + v * kGroupLanes);
    }
    double lanes[group_count * kGroupLanes];
    for (int v = 0; v < group_count; ++v) simd::store(lanes + v * kGroupLanes, sums[v]);
    for (Index k = 0; k < std::min<Index>(group_count * kGroupLanes, output_count - first); ++k)
      z[(first + k) * z_stride] = lanes[k];
  });
}

void add_outputs(const SparseRow row, const double* r, Index r_stride, Index output_count, double* g) {
  const Index feature_stride = round_up(output_count, SparseBlock::kOutputGroup);
  for_each_output_chunk(output_count, [&](Index first, auto group_count) {
    double lanes[group_count * kGroupLanes] = {};
    for (Index k = 0; k < std::min<Index>(group_count * kGroupLanes, output_count - first); ++k)
      lanes[k] = r[(first + k) * r_stride];
    Group factors[group_count()];
    for (int v = 0; v < group_count; ++v) factors[v] = simd::load<Group>(lanes + v * kGroupLanes);
    for (Index e = 0; e < row.size; ++e) {
      double* to = g + row.columns[e] * feature_stride + first;
      const double value = row.values[e];
      for (int v = 0; v < group_count; ++v, to += kGroupLanes)
        simd::store(to, simd::load<Group>(to) + value * factors[v]);
    }
  });
}

}  // namespace

Index SparseBlock::entry_count() const {
  Index total = 0;
  for (Index i = 0; i < count_; ++i) total += rows_[i].size;
  return total;
}

void SparseBlock::multiply(const double* w, Index output_count, double* z, Index stride) {
  for (Index k = 0; k < output_count; ++k)
    std::fill(z + k * stride + count_, z + k * stride + round_up(count_, 8), 0.0);
  for (Index i = 0; i < count_; ++i) {
    if (output_count > 1) {
      multiply_outputs(rows_[i], w, output_count, z + i, stride);
    } else {
      z[i] = rows_[i].dot(w);
    }
  }
}

void SparseBlock::add_rows(const double* r, Index output_count, double* g) {
  for (Index i = 0; i < count_; ++i) {
    if (output_count > 1) {
      add_outputs(rows_[i], r + i, kBlockRows, output_count, g);
    } else if (r[i] != 0) {
      rows_[i].add_to(g, r[i]);
    }
  }
}

void SparseBlock::multiply_row(Index i, const double* w, Index output_count, double* z) const {
  if (output_count > 1) rows_[i].prefetch_lookahead();
  output_count > 1 ? multiply_outputs(rows_[i], w, output_count, z, 1) : void(*z = rows_[i].dot(w));
}

void SparseBlock::add_row(Index i, const double* r, Index output_count, double* g) const {
  output_count > 1 ? add_outputs(rows_[i], r, 1, output_count, g) : rows_[i].add_to(g, *r);
}

double SparseBlock::squared_norm(Index i) const {
  return Eigen::Map<const Vector>(rows_[i].values, rows_[i].size).squaredNorm();
}

void SparseBlock::add_row_in_metric(Index i, const double* metric, const double* r, Index output_count,
                                    double* g) const {
  SparseRow row = rows_[i];
  scaled_row_.resize(row.size);
  double* __restrict const scaled = scaled_row_.data();
  for (Index e = 0; e < row.size; ++e) scaled[e] = row.values[e] * metric[row.columns[e]];
  row.values = scaled;
  output_count > 1 ? add_outputs(row, r, 1, output_count, g) : row.add_to(g, *r);
}

double SparseBlock::squared_norm_in_metric(Index i, const double* metric) const {
  double sum = 0;
  rows_[i].for_each([&](Index, Index j, double x) { sum += x * x * metric[j]; });
  return sum;
}

void SparseBlock::square_entries() {
  transform_values([](double value, Index) { return value * value; });
}

void SparseBlock::compute_squared_norms(const double* metric, double* norms) {
  for (Index i = 0; i < count_; ++i)
    norms[i] = metric ? SparseBlock::squared_norm_in_metric(i, metric) : squared_norm(i);
  std::fill(norms + count_, norms + round_up(count_, 8), 0.0);
}

void SparseBlock::add_to(Gram& gram, const double* weights) {
  for (Index i = 0; i < count_; ++i) gram.add_sparse(rows_[i], weights[i]);
}

}  // namespace fastsgd
