#include "bindings/model.hpp"

#include "data/column_statistics.hpp"
#include "hessian/compression.hpp"
#include "hessian/sampled_hessian.hpp"
#include "linalg/lanczos.hpp"
#include "model/glm_objective.hpp"
#include "model/intercept.hpp"

namespace fastsgd::bindings {

using namespace py::literals;

Data::Data(const py::object& x, bool center, int threads, const std::optional<Doubles>& weight, bool on_disk)
    : owner(x), executor(threads, check_signals) {
  std::unique_ptr<Matrix> matrix = view_matrix(x, on_disk);
  const double* const weights = get_checked_data(weight, matrix->rows());
  run_without_gil([&] { dataset.emplace(std::move(matrix), center, executor, weights); });
}

Penalty PenaltyArguments::make(const ParameterLayout& layout) const {
  const auto to_span = [&](const std::optional<Doubles>& values) {
    return std::span(get_checked_data(values, layout.feature_count), values ? layout.feature_count : 0);
  };
  return {layout, {norm_name, alpha, l1_ratio, to_span(factors), to_span(scales)}};
}

Vector Model::read_point(const Doubles& x) const {
  const Index size = oracle->problem().layout().dimension();
  return oracle->problem().transform().from_user(Vector::Map(get_checked_data(x, size), size));
}

LocalModel::LocalModel(Data& data, Doubles target_array, std::optional<Doubles> weight_array,
                       std::optional<Doubles> offset_array, const LossOptions& options,
                       const PenaltyArguments& penalty, bool fit_intercept, bool transform_targets)
    : target(std::move(target_array)), weight(std::move(weight_array)), offset(std::move(offset_array)) {
  Dataset& x = *data.dataset;
  std::unique_ptr<Loss> loss = make_loss(options);
  const ParameterLayout layout = make_layout(x.columns(), *loss, fit_intercept);
  Observations observations{get_checked_data(target, x.rows()), get_checked_data(weight, x.rows()),
                            get_checked_data(offset, x.rows() * layout.output_count), layout.output_count,
                            options.classes};
  TargetTransform* const targets =
      transform_targets ? &transformed_targets.emplace(observations, x.rows(), *loss, fit_intercept)
                        : nullptr;
  if (targets) observations.target = targets->values();
  GlmProblem problem(std::move(loss), penalty.make(layout), x.matrix().shift(),
                     targets ? targets->target_offset() : 0);
  oracle = std::make_unique<LocalOracle>(std::make_unique<GlmEvaluator>(x, observations, std::move(problem)));
  solver.emplace(*oracle, targets);
}

std::unique_ptr<Objective> LocalModel::make_objective() {
  return std::make_unique<GlmObjective>(evaluator());
}

namespace {

using RowList = std::optional<Indices>;

Batch read_batch(const LocalModel& self, const RowList& rows) {
  const Index n = self.evaluator().rows();
  if (rows && rows->size() == 0) throw py::index_error("rows must name some rows of X");
  return rows ? Batch::from_indices(get_checked_indices(*rows, n)) : Batch::all(n);
}

// The loss of several points on some rows, whose weights are divided by the mean weight of all rows. Reads
// the rows once.
py::array compute_point_losses(LocalModel& self, const Doubles& points, const RowList& rows) {
  GlmEvaluator& model = self.evaluator();
  const Batch batch = read_batch(self, rows);
  ColMajorMatrix engine_points =
      Eigen::Map<const ColMajorMatrix>(get_checked_data(points, points.shape(0) * model.layout().dimension()),
                                       model.layout().dimension(), points.shape(0));
  for (auto point : engine_points.colwise()) point = model.problem().transform().from_user(point);
  return to_numpy(run_without_gil([&] { return compute_losses(model, engine_points, batch); }));
}

void rescale_penalty(LocalModel& self, double ratio) {
  run_without_gil([&] { self.solver->rescale_penalty(ratio); });
}

py::object compress_model(LocalModel& self, double tol) {
  std::optional<Compression> compression =
      run_without_gil([&] { return compress_least_squares(self.evaluator(), tol); });
  if (!compression) return py::none();
  const Index size = compression->rows.rows();
  return py::make_tuple(py::array_t<double>({size, size}, compression->rows.data()),
                        to_numpy(std::move(compression->intercept)));
}

py::tuple get_column_statistics(Data& self, const std::optional<Doubles>& weight) {
  const double* const weights = get_checked_data(weight, self.dataset->rows());
  auto [nonzero_fraction, mean, variance] =
      run_without_gil([&] { return compute_column_statistics(*self.dataset, weights); });
  return py::make_tuple(to_numpy(std::move(nonzero_fraction)), to_numpy(std::move(mean)),
                        to_numpy(std::move(variance)));
}

py::array get_column_moments(LocalModel& self) {
  return to_numpy(
      run_without_gil([&] { return Vector(compute_column_moments(self.evaluator()).reshaped()); }));
}

// With no point, at zero coefficients and about the best intercept.
py::tuple evaluate(LocalModel& self, const std::optional<Doubles>& x, const RowList& rows) {
  const Batch batch = read_batch(self, rows);
  const Vector point = x ? self.read_point(*x) : fit_null_model(self.evaluator());
  run_without_gil([&] { self.evaluator().evaluate(point, batch, self.latest); });
  return py::make_tuple(
      self.latest.value,
      to_numpy(self.evaluator().penalty().compute_min_norm_subgradient(point, self.latest.gradient)),
      self.latest.variance);
}

// L, the largest and the mean L_i, and mu: the Hessian's smallest eigenvalue at x, or where it is too large
// to factor, the penalty's.
std::array<double, 4> compute_constants(LocalModel& self, const Doubles& x) {
  GlmEvaluator& model = self.evaluator();
  const Vector point = self.read_point(x);
  return run_without_gil([&] {
    const RowSmoothness rows = compute_row_smoothness(model);
    std::array constants{
        compute_smoothness(model, 1e-10), rows.max, rows.mean,
        model.penalty().quadratic().strengths().head(model.layout().feature_count).minCoeff()};
    SampledHessian hessian(model, choose_hessian_structure(model, 3000));
    if (!hessian.structure().is_full(model.layout()) || model.loss().traits().is_nonsmooth) return constants;
    model.evaluate(point, Batch::all(model.rows()), self.latest);
    hessian.rebuild(self.latest, {});
    const double min_eigenvalue =
        1 / estimate_largest_eigenvalue([&](const Vector& v) { return hessian.solve(v); },
                                        model.layout().dimension(), 1e-10);
    constants[3] = min_eigenvalue > 1e-11 * constants[0] || !model.penalty().has_unpenalized_features()
                       ? min_eigenvalue
                       : 0.0;
    return constants;
  });
}

}  // namespace

void bind_model(py::module_& module) {
  py::class_<LossTraits>(module, "LossTraits")
      .def_readonly("is_classification", &LossTraits::is_classification)
      .def_readonly("is_translation_invariant", &LossTraits::is_translation_invariant)
      .def_readonly("is_nonsmooth", &LossTraits::is_nonsmooth)
      .def_readonly("has_epsilon", &LossTraits::has_epsilon)
      .def_readonly("has_useful_minimum", &LossTraits::has_useful_minimum)
      .def_property_readonly("has_log_link", &LossTraits::has_log_link)
      .def_property_readonly("has_custom_link",
                             [](const LossTraits& self) { return self.link == Link::custom; });
  py::dict traits;
  for (const RegisteredLoss& loss : get_registered_losses()) traits[loss.name.c_str()] = loss.traits;
  module.attr("LOSS_TRAITS") = traits;
  py::class_<PenaltyArguments>(module, "Penalty")
      .def(py::init<std::string, double, double, std::optional<Doubles>, std::optional<Doubles>>(),
           "norm_name"_a, "alpha"_a, "l1_ratio"_a, "factors"_a, "scales"_a);
  py::class_<LossOptions>(module, "Loss")
      .def(py::init<std::string, Index, bool, double, double, double>(), "name"_a, "classes"_a,
           "one_vs_rest"_a, "epsilon"_a, "power"_a, "quantile"_a);
  py::class_<Data>(module, "Data")
      .def(py::init<py::object, bool, int, const std::optional<Doubles>&, bool>(), "x"_a, "center"_a,
           "threads"_a, "weight"_a, "on_disk"_a)
      .def("compute_column_statistics", get_column_statistics, "weight"_a)
      .def_property_readonly("layout", [](Data& self) { return typeid(self.dataset->matrix()).name(); })
      .def_property_readonly("shift", [](Data& self) { return to_numpy(self.dataset->matrix().shift()); });
  py::class_<Model>(module, "Model");
  py::class_<LocalModel, Model>(module, "LocalModel")
      .def(py::init<Data&, Doubles, std::optional<Doubles>, std::optional<Doubles>, const LossOptions&,
                    const PenaltyArguments&, bool, bool>(),
           py::keep_alive<1, 2>(), "data"_a, "target"_a, "weight"_a, "offset"_a, "loss"_a, "penalty"_a,
           "fit_intercept"_a, "transform_targets"_a)
      .def("rescale_penalty", rescale_penalty, "ratio"_a)
      .def("evaluate", evaluate, "x"_a, "rows"_a)
      .def("compute_column_moments", get_column_moments)
      .def("get_loss_smoothness", [](LocalModel& self) { return compute_loss_smoothness(self.evaluator()); })
      .def("compute_penalty",
           [](LocalModel& self, const Doubles& x) {
             return self.evaluator().penalty().evaluate(self.read_point(x)).sum();
           })
      .def("compress", compress_model, "tol"_a)
      .def("compute_losses", compute_point_losses, "points"_a, "rows"_a)
      .def("compute_constants", compute_constants, "x"_a);
}

}  // namespace fastsgd::bindings
