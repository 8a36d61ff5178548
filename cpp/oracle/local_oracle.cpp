#include "oracle/local_oracle.hpp"
#include "certificate/dual_correction.hpp"
#include "certificate/iterative_dual_system.hpp"
#include "certificate/recession.hpp"
#include "model/intercept.hpp"
#include "model/predictor_line.hpp"
#include "model/smoothness.hpp"

namespace fastsgd {
namespace {

constexpr Index kMaxLocalMatrixSize = 3000;

// W is that of a Hessian's sample.
class SampledDualSystem final : public DualSystem {
 public:
  SampledDualSystem(GlmEvaluator& model, const Evaluation& evaluation, SampledHessian& hessian,
                    std::function<bool()> has_dominant_rows)
      : model_(model),
        evaluation_(evaluation),
        hessian_(hessian),
        exclusion_(hessian),
        has_dominant_rows_(std::move(has_dominant_rows)) {}

  Vector solve(const Vector& gradient) override { return hessian_.solve(gradient); }
  DualCorrection apply(const Vector& step) override {
    return correct_sampled_rows(model_, evaluation_, hessian_, step, infeasible_rows_);
  }
  bool exclude_infeasible_rows() override {
    exclusion_.add(infeasible_rows_);
    return true;
  }
  bool is_solution_reliable(const Vector& gradient) override {
    return spans_all_directions() || !(hessian_.has_null_space_component(gradient) || has_dominant_rows_());
  }
  bool spans_all_directions() const override { return !hessian_.has_null_space(); }

 private:
  GlmEvaluator& model_;
  const Evaluation& evaluation_;
  SampledHessian& hessian_;
  SampledHessian::RowExclusion exclusion_;
  std::function<bool()> has_dominant_rows_;
  SampleIndices infeasible_rows_;
};

class LocalRelaxation final : public Relaxation {
 public:
  LocalRelaxation(GlmEvaluator& model, std::vector<Outlier> outliers)
      : model_(model),
        largest_(*std::ranges::max_element(outliers, {}, &Outlier::ratio)),
        outliers_(model, std::move(outliers)) {}

  LossOracle& get_relaxed_oracle() override {
    return oracle_ ? *oracle_ : oracle_.emplace(outliers_.get_model());
  }
  RelaxedOutliers::Update update(const Vector& x, double allowed_gap, bool is_stalled) override {
    const RelaxedOutliers::Update update = outliers_.update(x, allowed_gap, is_stalled);
    if (update.changed_count > 0) oracle_.reset();
    return update;
  }
  double compute_scaled_loss(const Vector& x) override { return outliers_.compute_scaled_loss(x); }
  RecessionTest test_recession(const Vector& direction) override {
    return fastsgd::test_recession(model_, direction);
  }
  std::string describe_outliers() const override {
    return "Row " + std::to_string(largest_.row) + " of X has an entry about 1e" +
           std::to_string(std::lround(std::log10(largest_.ratio))) +
           " times the typical magnitude of its column. If it is a code for a missing value, replace it.";
  }

 private:
  GlmEvaluator& model_;
  Outlier largest_;
  RelaxedOutliers outliers_;
  std::optional<LocalOracle> oracle_;
};

}  // namespace

CostModel LocalOracle::get_costs() const {
  const Matrix& x = model_.data().matrix();
  return {.row_count = model_.rows(),
          .effective_row_count = model_.weights().effective_count,
          .cycles_per_row = x.estimate_row_cycles(model_.layout().output_count),
          .entries_per_row = x.entries_per_row(),
          .is_sparse = x.is_sparse(),
          .is_latency_bound = false,
          .max_matrix_size = kMaxLocalMatrixSize};
}

void LocalOracle::evaluate(const Vector& x, const Batch& batch, double, Evaluation& out) {
  model_.evaluate(x, batch, out);
}

std::unique_ptr<Line> LocalOracle::make_line(const Vector& x, const Evaluation& from, const Vector& direction,
                                             const Evaluation& to) {
  return make_predictor_line(model_, x, from, direction, &to);
}

Array LocalOracle::compute_values(const Vector& x) { return model_.compute_values(x); }

Vector LocalOracle::multiply_hessian(const Evaluation& evaluation, double curvature_floor, const Vector& v) {
  return fastsgd::multiply_hessian(model_, evaluation, curvature_floor, v);
}

HessianStructure LocalOracle::choose_hessian_structure(double max_passes) const {
  return fastsgd::choose_hessian_structure(model_, max_passes);
}

std::unique_ptr<HessianFactorization> LocalOracle::make_hessian(HessianStructure structure) {
  if (structure.has_schur_complement) return SampledHessian::make_with_schur_complement(model_);
  return std::make_unique<SampledHessian>(model_, structure);
}

AssembledHessian LocalOracle::assemble_hessian(const Evaluation& evaluation, std::span<const Index> features,
                                               const HessianOptions& options) {
  SampledHessian hessian(model_, std::vector(features.begin(), features.end()));
  hessian.draw_samples(evaluation, options);
  const double cycles_per_row = hessian.get_costs().cycles_per_row;
  return {
      hessian.assemble(),
      std::min<double>(options.sample_size.get_row_count(cycles_per_row), model_.rows()) * cycles_per_row};
}

bool LocalOracle::has_dominant_rows() {
  if (!has_dominant_rows_)
    has_dominant_rows_ = fastsgd::has_dominant_rows(model_.data(), model_.observations().weight);
  return *has_dominant_rows_;
}

std::unique_ptr<DualSystem> LocalOracle::make_dual_system(HessianFactorization& hessian,
                                                          const Evaluation& evaluation, bool uses_all_rows) {
  const auto test_rows = [this] { return has_dominant_rows(); };
  if (!uses_all_rows)
    return std::make_unique<SampledDualSystem>(model_, evaluation, static_cast<SampledHessian&>(hessian),
                                               test_rows);
  return std::make_unique<IterativeDualSystem>(
      IterativeDualSystem::Operations{
          [this, &evaluation](const Vector& v) { return multiply_hessian(evaluation, 0, v); },
          [&hessian](const Vector& v) { return hessian.solve(v); },
          [this, &evaluation](const Vector& step) { return correct_all_rows(model_, evaluation, step); },
          test_rows},
      evaluation.value);
}

Vector LocalOracle::find_recession_direction(const RecessionSearch& search) {
  const HessianStructure structure =
      search.structure.value_or(choose_hessian_structure(model_.layout().is_wide(model_.rows()) ? 0 : 3000));
  // Rows that recede together do not saturate together, so convergence needs a search among less saturated
  // rows too.
  return fastsgd::find_recession_direction(model_, search.x, search.evaluation, structure,
                                           search.saturated_curvature, search.has_gap_closed ? 1e5 : 1);
}

Vector LocalOracle::get_null_point() { return make_null_point(model_); }

Array LocalOracle::estimate_null_objective() {
  for (Index size = 256;; size *= 32) {
    const Array estimate = compute_null_objective(model_, Batch::stratified(model_.rows(), size, 0));
    // A sample can miss a rare class, or the few targets that differ from the rest.
    const bool is_degenerate = estimate.minCoeff() < (model_.observations().classes > 0 ? 1.0 / size : 1e-24);
    if (!is_degenerate || size >= model_.rows()) return estimate;
  }
}

Array LocalOracle::bound_null_objective() {
  return compute_null_objective(model_, Batch::all(model_.rows()));
}

double LocalOracle::get_loss_smoothness() { return compute_loss_smoothness(model_); }

std::unique_ptr<LossOracle> LocalOracle::select_outputs(Index first, Index count, bool is_concurrent) {
  std::unique_ptr<SerialView> view = is_concurrent ? std::make_unique<SerialView>(model_.data()) : nullptr;
  auto oracle = std::make_unique<LocalOracle>(
      fastsgd::select_outputs(model_, first, count, view ? view->data : model_.data()));
  oracle->owned_view_ = std::move(view);
  return oracle;
}

std::unique_ptr<Relaxation> LocalOracle::make_relaxation() {
  std::vector<Outlier> outliers = find_outliers(model_.data());
  if (count_extreme_outliers(outliers) == 0) return nullptr;
  return std::make_unique<LocalRelaxation>(model_, std::move(outliers));
}

}  // namespace fastsgd
