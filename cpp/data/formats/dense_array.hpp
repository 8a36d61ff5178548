#pragma once

#include "data/matrix.hpp"

namespace fastsgd {

// A strided array of any real type. Strides are in bytes.
struct DenseArray {
  const void* data;
  std::string type;  // NumPy's code, such as "f8" or "u1"; it ends in "~" if the bytes are swapped
  Index row_count;
  Index column_count;
  Index row_stride;
  Index column_stride;
  bool is_on_disk;
};
std::unique_ptr<Matrix> make_dense_matrix(const DenseArray& array);

// A view of `matrix`, without a copy.
inline std::unique_ptr<Matrix> make_dense_matrix(const RowMajorMatrix& matrix) {
  constexpr Index kItemSize = sizeof(double);
  return make_dense_matrix(DenseArray{matrix.data(), "f8", matrix.rows(), matrix.cols(),
                                      matrix.cols() * kItemSize, kItemSize, false});
}

}  // namespace fastsgd
