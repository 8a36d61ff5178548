#pragma once

#include "data/formats/dense.hpp"

namespace fastsgd {

// Copies X with one byte per entry, if each shifted column has 256 uniformly spaced levels that include 0, as
// pixels, genotypes and small counts do in any units. Otherwise returns no replacement. An entry must equal a
// level up to round-off. The values need not be validated: an invalid one propagates to the moments.
Matrix::Prepared pack_quantized_matrix(const DenseMatrix& x, Executor& executor);

}  // namespace fastsgd
