#pragma once

#include "data/matrix.hpp"

namespace fastsgd {

// A column of a data frame: either numeric, or categorical and one-hot encoded in X.
struct FrameColumn {
  const double* values;                   // null if categorical
  const std::int32_t* indicator_columns;  // for each row, the column of X that is 1, or -1 for none
  Index column;                           // the column of X, if numeric
};

// Rows are assembled on load, so the one-hot columns are never stored. `frame_columns` are in the order of
// the columns of X.
std::unique_ptr<Matrix> make_frame_matrix(std::vector<FrameColumn> frame_columns, Index row_count,
                                          Index column_count);

}  // namespace fastsgd
