#pragma once

#include <pybind11/numpy.h>

#include "data/matrix.hpp"

namespace fastsgd::bindings {

namespace py = pybind11;

// An array that came out of a pickle or a file may not be aligned, and is then copied.
inline constexpr int kContiguous =
    py::array::c_style | py::array::forcecast | int{py::detail::npy_api::NPY_ARRAY_ALIGNED_};
using Doubles = py::array_t<double, kContiguous>;
using Indices = py::array_t<Index, kContiguous>;

// A view of a two-dimensional array, of CSR as (data, indices, indptr, columns), or of a frame as
// ([(values, column)], rows, columns). The caller keeps it alive.
std::unique_ptr<Matrix> view_matrix(const py::object& x, bool on_disk = false);

// Null for None. Throws for an array of the wrong size, which would be read out of bounds.
const double* get_checked_data(const std::optional<Doubles>& array, Index size);

// Throws for an index outside [0, bound).
std::span<const Index> get_checked_indices(const Indices& array, Index bound);

// Gives the vector's storage to NumPy.
py::array to_numpy(Vector values);

// Raises a pending KeyboardInterrupt. Call it without the GIL.
void check_signals();

}  // namespace fastsgd::bindings
