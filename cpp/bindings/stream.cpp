#include "bindings/stream.hpp"

#include "bindings/model.hpp"
#include "online/curvature_summary.hpp"

namespace fastsgd::bindings {

using namespace py::literals;

double* get_writable_state(const Stream& stream, StreamState& state) {
  get_checked_data(state, stream.outputs() * stream.state_size());
  return state.mutable_data();
}

namespace {

void warm_start_stream(const Stream& self, StreamState state, const Doubles& coef, const Doubles& intercept,
                       double row_count, double weight, const std::optional<Doubles>& curvature_summary,
                       const std::optional<Doubles>& targets) {
  self.apply_warm_start(get_writable_state(self, state),
                        {get_checked_data(coef, self.outputs() * self.columns()), 0, row_count, weight,
                         get_checked_data(curvature_summary, 1 + 2 * self.columns())},
                        get_checked_data(intercept, self.outputs()),
                        targets ? std::span(targets->data(), targets->size()) : std::span<const double>());
}

double update_stream(const Stream& self, StreamState state, Data& data, const Doubles& target,
                     const std::optional<Doubles>& weight, const std::optional<Doubles>& offset,
                     std::optional<std::uint64_t> seed, bool interruptible) {
  const Matrix& x = data.dataset->matrix();
  if (x.columns() != self.columns())
    throw std::invalid_argument("X has " + std::to_string(x.columns()) + " columns, expected " +
                                std::to_string(self.columns()));
  const Observations observations{get_checked_data(target, x.rows()), get_checked_data(weight, x.rows()),
                                  get_checked_data(offset, x.rows() * self.outputs()), self.outputs()};
  double* const state_data = get_writable_state(self, state);
  Executor uninterruptible_executor(data.executor.threads());
  return run_without_gil([&] {
    return self
        .update(state_data, x, observations, seed, interruptible ? data.executor : uninterruptible_executor)
        .sum();
  });
}

py::tuple read_stream_coefficients(const Stream& self, const Doubles& state,
                                   const std::optional<Indices>& columns, int threads) {
  const std::span<const Index> column_indices =
      columns ? get_checked_indices(*columns, self.columns()) : std::span<const Index>();
  const double* const state_data = get_checked_data(state, self.outputs() * self.state_size());
  py::array_t<double> coef({self.outputs(), columns ? std::ssize(column_indices) : self.columns()}),
      intercept(self.outputs());
  double *const coefficients = coef.mutable_data(), *const intercepts = intercept.mutable_data();
  Executor executor(threads);
  run_without_gil(
      [&] { self.read_coefficients(state_data, column_indices, coefficients, intercepts, executor); });
  return py::make_tuple(coef, intercept);
}

}  // namespace

void bind_stream(py::module_& module) {
  module.attr("MAX_QUADRATIC_COLUMNS") = kMaxQuadraticColumns;
  module.def("summarize_curvature", [](LocalModel& model, const Doubles& x) {
    return to_numpy(summarize_curvature(model.evaluator(), model.read_point(x)));
  });
  py::class_<Stream>(module, "Stream")
      .def(py::init([](const LossOptions& loss, std::string learning_rate, Index column_count,
                       std::optional<double> alpha, bool is_penalized, double l1_ratio, bool fit_intercept,
                       bool is_dense, double eta0, double power_t, double average_from, bool single_precision,
                       bool has_default_epsilon) {
        return std::make_unique<Stream>(
            StreamOptions{std::move(learning_rate), column_count, alpha, is_penalized, l1_ratio,
                          fit_intercept, is_dense, eta0, power_t, average_from, single_precision,
                          has_default_epsilon},
            loss);
      }))
      .def_property_readonly("name", &Stream::name)
      .def_property_readonly("shape",
                             [](const Stream& self) { return std::pair(self.outputs(), self.state_size()); })
      .def("start", warm_start_stream)
      .def("learn", update_stream)
      .def("read", read_stream_coefficients);
}

}  // namespace fastsgd::bindings
