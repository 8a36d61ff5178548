// The extension module. python/fastsgd/_core.pyi describes it, and the Python layer has checked the options.
#include "bindings/model.hpp"
#include "data/formats/sparse.hpp"
#include "model/prediction.hpp"

namespace fastsgd::bindings {
namespace {

using namespace py::literals;

// A kind, or the name of a loss with a custom link. "log " before either asks for the logarithm of the
// probabilities.
Response read_response(std::string_view name) {
  using enum Response::Kind;
  const bool logarithm = name.starts_with("log ");
  name.remove_prefix(logarithm ? 4 : 0);
  constexpr std::pair<std::string_view, Response::Kind> kKinds[] = {{"linear_predictor", predictor},
                                                                    {"exp", exp},
                                                                    {"label", label},
                                                                    {"softmax", softmax},
                                                                    {"logistic", logistic},
                                                                    {"modified_huber", modified_huber}};
  for (const auto& [kind_name, kind] : kKinds) {
    if (kind_name == name) return {kind, logarithm};
  }
  const LossTraits& traits = find_loss(std::string(name)).traits;
  if (!traits.inverse_link)
    throw std::invalid_argument("loss='" + std::string(name) + "' declares no inverse link");
  return {traits.is_classification ? custom_probability : custom_mean, logarithm, traits.inverse_link};
}

py::array compute_response(const py::object& x, py::array coef, const Doubles& intercept,
                           const std::optional<Doubles>& offset, std::string_view response_name,
                           int threads) {
  const std::unique_ptr<Matrix> matrix = view_matrix(x);
  const Index rows = matrix->rows(), outputs = intercept.size();
  const bool single = py::isinstance<py::array_t<float>>(coef);
  if (!single) coef = py::array_t<double>(coef);
  const bool is_matrix = coef.ndim() == 2;
  if (outputs == 0 || coef.ndim() != 1 + is_matrix || coef.shape(is_matrix) != matrix->columns() ||
      coef.size() != outputs * matrix->columns())
    throw std::invalid_argument("the coefficients do not match the columns of X and the intercept");
  const Response response = read_response(response_name);
  const Predictor model{static_cast<const char*>(coef.data()),
                        coef.strides(0),
                        coef.strides(is_matrix),
                        single,
                        std::span(intercept.data(), outputs),
                        get_checked_data(offset, rows * outputs),
                        response};
  const Index width = response.width(outputs);
  py::array result = response.kind == Response::Kind::label ? py::array(py::array_t<Index>(rows))
                     : width == 1                           ? py::array_t<double>(rows)
                                                            : py::array_t<double>({rows, width});
  void* out = result.mutable_data();
  Executor executor(threads, check_signals);
  run_without_gil([&] { predict(*matrix, model, out, executor); });
  return result;
}

}  // namespace

PYBIND11_MODULE(_engine, m) {
  Executor::make_fork_safe();
  py::register_local_exception<DuplicateEntries>(m, "DuplicateEntries");
  m.def("get_default_thread_count", [] { return Executor(0).threads(); });
  m.def("predict", compute_response, "x"_a, "coef"_a, "intercept"_a, "offset"_a, "response"_a, "threads"_a);

  bind_model(m);
  bind_solve(m);
  bind_minimize(m);
  bind_partitions(m);
  bind_stream(m);
}

}  // namespace fastsgd::bindings
