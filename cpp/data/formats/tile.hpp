// C += A' B for a short, cached B: the register-tiled microkernel of both the gradient and the Gram matrix.
// Eigen's general product would repack B on each call, which costs as much as the product here.
#pragma once

#include "base/simd.hpp"

#ifndef FASTSGD_KERNELS
#error "This layout depends on the instruction set, so only the kernel library may include it"
#endif

namespace fastsgd {

template <class T>
struct TileProduct {
  using V = typename simd::VectorOf<T>::type;
  static constexpr int kLanes = simd::kBytes / sizeof(T);
  static constexpr int kMaxHeight = 6;
  static constexpr int kMaxVectors = simd::kBytes == 64 ? 4 : 2;  // as many as the registers hold

  const T* a;  // a[i * a_output_stride + r * a_row_stride]
  Index a_output_stride;
  Index a_row_stride;
  const T* b;  // b[r * b_stride + j]
  Index b_stride;
  Index depth;
  T* c;  // c[i * c_stride + j]
  Index c_stride;

  // `width` is a multiple of kLanes. With `upper_only`, tiles wholly below the diagonal are skipped.
  void add(Index height, Index width, bool upper_only = false) const {
    for (Index j = 0; j < width;) {
      const Index tile_vectors = simd::choose_chunk_size((width - j) / kLanes, kMaxVectors);
      const Index last = upper_only ? std::min(height, j + tile_vectors * kLanes) : height;
      simd::dispatch_constant<kMaxVectors>(tile_vectors, [&](auto vector_count) {
        for (Index i = 0; i < last;) {
          const Index tile_height = simd::choose_chunk_size(last - i, kMaxHeight);
          simd::dispatch_constant<kMaxHeight>(
              tile_height, [&](auto output_count) { add_tile<output_count, vector_count>(i, j); });
          i += tile_height;
        }
      });
      j += tile_vectors * kLanes;
    }
  }

 private:
  template <int Height, int Vectors>
  [[gnu::noinline]] void add_tile(Index first_output, Index first_column) const {
    V sums[Height][Vectors] = {};
    const T* left = a + first_output * a_output_stride;
    const T* right = b + first_column;
    for (Index r = 0; r < depth; ++r, left += a_row_stride, right += b_stride) {
      V row[Vectors];
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) row[v] = simd::load<V>(right + v * kLanes);
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 8
        for (int v = 0; v < Vectors; ++v) sums[i][v] += left[i * a_output_stride] * row[v];
      }
    }
    T* const tile_origin = c + first_output * c_stride + first_column;
    const Index stride = c_stride;
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        T* to = tile_origin + i * stride + v * kLanes;
        simd::store(to, simd::load<V>(to) + sums[i][v]);
      }
    }
  }
};

// A row length that is a whole number of vectors, and does not map every row to the same cache sets.
template <class T>
constexpr Index compute_padded_stride(Index width) {
  const Index padded = round_up(width, TileProduct<T>::kLanes);
  return padded * sizeof(T) % 512 == 0 ? padded + 64 / sizeof(T) : padded;
}

}  // namespace fastsgd
