#include "bindings/arrays.hpp"

#include <bit>

#include "data/formats/dense_array.hpp"
#include "data/formats/frame.hpp"
#include "data/formats/sparse.hpp"

namespace fastsgd::bindings {
namespace {

constexpr char kForeignOrder = std::endian::native == std::endian::little ? '>' : '<';

std::string type_code(const py::array& array) {
  return array.dtype().kind() + std::to_string(array.itemsize()) +
         (array.dtype().byteorder() == kForeignOrder ? "~" : "");
}

std::unique_ptr<Matrix> view_frame(const py::tuple& components) {
  const Index rows = components[1].cast<Index>(), columns = components[2].cast<Index>();
  std::vector<FrameColumn> sources;
  for (const py::handle source : components[0]) {
    const auto [values, column] = source.cast<std::pair<py::array, Index>>();
    const bool numbers = py::isinstance<py::array_t<double, py::array::c_style>>(values);
    if (values.size() != rows ||
        (numbers ? column < 0 || column >= columns
                 : !py::isinstance<py::array_t<std::int32_t, py::array::c_style>>(values)))
      throw std::invalid_argument("a column of the frame has the wrong form");
    sources.push_back({numbers ? static_cast<const double*>(values.data()) : nullptr,
                       static_cast<const std::int32_t*>(values.data()), column});
  }
  return make_frame_matrix(std::move(sources), rows, columns);
}

}  // namespace

std::unique_ptr<Matrix> view_matrix(const py::object& x, bool on_disk) {
  if (!py::isinstance<py::tuple>(x)) {
    const auto array = x.cast<py::array>();
    return make_dense_matrix(DenseArray{array.data(), type_code(array), array.shape(0), array.shape(1),
                                        array.strides(0), array.strides(1), on_disk});
  }
  const auto components = x.cast<py::tuple>();
  if (components.size() == 3) return view_frame(components);
  const auto values = components[0].cast<py::array>(), indices = components[1].cast<py::array>(),
             offsets = components[2].cast<py::array>();
  return make_csr_matrix({offsets.size() - 1, components[3].cast<Index>(),
                          std::min(values.size(), indices.size()), values.data(), indices.data(),
                          offsets.data(), type_code(values), type_code(indices)});
}

const double* get_checked_data(const std::optional<Doubles>& array, Index size) {
  if (array && array->size() != size) throw std::invalid_argument("an array has the wrong size");
  return array ? array->data() : nullptr;
}

std::span<const Index> get_checked_indices(const Indices& array, Index bound) {
  const std::span list(array.data(), array.size());
  if (std::ranges::any_of(list, [&](Index i) { return i < 0 || i >= bound; }))
    throw py::index_error("an index lies outside X");
  return list;
}

py::array to_numpy(Vector values) {
  auto* owned = new Vector(std::move(values));
  const py::capsule owner(owned, [](void* pointer) { delete static_cast<Vector*>(pointer); });
  return py::array_t<double>(owned->size(), owned->data(), owner);
}

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace fastsgd::bindings
