#include "solver/composite/row_space.hpp"

#include "data/formats/dense_array.hpp"
#include "data/outliers.hpp"
#include "data/row_products.hpp"

namespace fastsgd {
namespace {

constexpr Index kMaxRowSpaceRows = 4000;
constexpr int kMaxRowSpaceCertificateFailures = 3;
constexpr double kDominantColumnRatio = 100;  // times the weight of the column of rank n

}  // namespace

double RowSpace::estimate_pass_count(const GlmEvaluator& model) {
  const Index n = model.rows();
  if (model.penalty().has_proximal_term() || n > kMaxRowSpaceRows || !model.layout().is_wide(model.rows()))
    return kInfinity;
  if (model.penalty().has_unpenalized_features() && model.penalty().is_unpenalized().count() > n)
    return kInfinity;
  const Matrix& x = model.data().matrix();
  const double products = n * n * x.entries_per_row() * (x.is_sparse() ? 1 : 0.08),
               steps = 1.0 * n * n * n * model.layout().output_count;
  return (products + steps) / (estimate_pass_cycles(model, Batch::all(n)) + 20 * model.layout().dimension());
}

void RowSpace::choose_kept_columns() {
  const Index n = model_.rows(), d = model_.layout().feature_count;
  const auto l2 = model_.penalty().quadratic().strengths().head(d);
  const Array weight = (l2 > 0).select(model_.data().mean_square() / l2, kInfinity);
  std::vector<double> sizes;
  std::ranges::copy_if(weight, std::back_inserter(sizes), [](double size) { return size > 0; });
  double max_reduced_weight = 0;  // with few nonempty columns, all are kept
  if (std::ssize(sizes) > 2 * n) {
    std::ranges::nth_element(sizes, sizes.begin() + n, std::greater{});
    max_reduced_weight = kDominantColumnRatio * sizes[n];
  }
  for (Index j = 0; j < d; ++j) {
    if (weight[j] > max_reduced_weight) kept_columns_.push_back(j);
  }
  if (max_reduced_weight > 0) metric_ = (weight > max_reduced_weight).select(0.0, l2.inverse());
}

RowSpace::RowSpace(GlmEvaluator& model, MinimizerFactory make_minimizer)
    : model_(model), make_minimizer_(std::move(make_minimizer)), cholesky_(model.rows()) {}

RowMajorMatrix RowSpace::combine_rows(const ColMajorMatrix& weights) const {
  const Index outputs = weights.cols();
  RowMajorMatrix sums(model_.layout().feature_count, outputs);
  std::vector<Buffer<double>> scratch(model_.data().executor().threads());
  model_.data().accumulate(Batch::all(model_.rows()), outputs, sums.data(),
                           [&](int task_index, Block& block, Index first, const RowIndices& rows, double* g) {
                             scratch[task_index].resize(outputs * kBlockRows);
                             for (Index k = 0; k < outputs; ++k)
                               std::copy_n(&weights(first, k), rows.count,
                                           &scratch[task_index][k * kBlockRows]);
                             block.add_rows(scratch[task_index].data(), outputs, g);
                           });
  return sums;
}

// A linearly dependent row's own feature comes only from the ridge. Under a weak penalty that feature would
// fit the row independently of the others. The Gram matrix cannot distinguish such a row from one that
// differs slightly, so the dependence is verified on X.
void RowSpace::drop_dependent_features(Eigen::Ref<RowMajorMatrix> features) const {
  constexpr double kDependentPivot = 1e-5;    // relative to the row's norm
  constexpr double kSquaredRoundOff = 1e-22;  // of a sum of rows, relative to its terms
  const Array pivots = cholesky_.pivots() / cholesky_.sqrt_diagonal();
  if (pivots.minCoeff() > kDependentPivot || has_dominant_rows(model_.data(), model_.observations().weight))
    return;
  const Vector weights = cholesky_.solve_upper(Vector::NullaryExpr(pivots.size(), [&](Index i) {
    return pivots[i] > kDependentPivot ? 0.0 : pivots[i] * (1 + random_uniform(0, i));
  }));
  const double squared_norm = (combine_rows(weights).array().square().col(0) * metric_).sum();
  if (!(squared_norm <= kSquaredRoundOff * (weights.array() * cholesky_.sqrt_diagonal()).square().sum()))
    return;
  for (Index i = 0; i < pivots.size(); ++i) {
    if (pivots[i] <= kDependentPivot) features.col(i).setZero();
  }
}

void RowSpace::initialize() {
  choose_kept_columns();
  const Index n = model_.rows(), kept_count = std::ssize(kept_columns_),
              width = std::max<Index>(1, kept_count + (metric_.size() > 0 ? n : 0));
  Executor& executor = model_.data().executor();
  features_.setZero(n, width);
  copy_columns(model_.data(), kept_columns_, features_);
  Array l2 = Array::Ones(width);
  l2.head(kept_count) = model_.penalty().quadratic().strengths()(std::span(kept_columns_));
  if (metric_.size() > 0) {
    compute_row_products(model_.data(), metric_, cholesky_.matrix());
    cholesky_.factor(Array::Constant(n, 1e-30), &executor);
    features_.rightCols(n) = cholesky_.get_lower_factor();
    drop_dependent_features(features_.rightCols(n));
  }
  ParameterLayout layout = model_.layout();
  layout.feature_count = width;
  data_.emplace(make_dense_matrix(features_), layout.fits_intercept, executor);
  Penalty penalty(layout,
                  {.norm_name = "l1", .alpha = 1, .l1_ratio = 0, .factors = std::span(l2.data(), width)});
  reduced_ = std::make_unique<GlmEvaluator>(
      *data_, model_.observations(),
      model_.problem().with_features(std::move(penalty), data_->matrix().shift()), model_.weights().mean);
  minimizer_ = make_minimizer_(reduced_oracle_.emplace(*reduced_), make_null_point(*reduced_));
}

IterationSummary RowSpace::run_iteration(const IterationRequest& request) {
  if (!minimizer_) initialize();
  x_.resize(0);
  const double previous_row_count = reduced_->work_counter().get_row_count();
  IterationSummary summary = minimizer_->run_iteration({request.tol / 2, request.rows_left});
  model_.work_counter().add_rows(reduced_->work_counter().get_row_count() - previous_row_count);
  if (failed_certificate_count_ >= kMaxRowSpaceCertificateFailures)
    summary.failure =
        "Round-off in the Gram matrix of the rows keeps the gap above tol. Increase tol or alpha.";
  return summary;
}

bool RowSpace::rescale_penalty_state(double ratio) {
  failed_certificate_count_ = 0;
  reduced_->problem().rescale_penalty(ratio);
  return minimizer_->rescale_penalty_state(ratio);
}

// w = X' (X X')^-1 (L u), where u are the coefficients of the reduced problem.
const Vector& RowSpace::point() const {
  if (x_.size() > 0) return x_;
  if (!minimizer_) return x_ = make_null_point(model_);
  const Index n = model_.rows(), outputs = model_.layout().output_count,
              kept_count = std::ssize(kept_columns_);
  const Vector reduced = reduced_->problem().transform().to_user(minimizer_->point());
  Vector point = Vector::Zero(model_.layout().dimension());
  auto x = model_.layout().as_matrix(point);
  if (metric_.size() > 0) {
    ColMajorMatrix weights = reduced_->layout().as_matrix(reduced).middleRows(kept_count, n);
    for (auto column : weights.colwise()) {
      column = cholesky_.solve_upper(column);
      column += cholesky_.solve(cholesky_.multiply_ridge(column));  // compensates for the ridge
    }
    x.topRows(model_.layout().feature_count) = combine_rows(weights).array().colwise() * metric_;
  }
  for (Index s = 0; s < kept_count; ++s)
    x.row(kept_columns_[s]) = reduced_->layout().as_matrix(reduced).row(s);
  point.tail(outputs) = reduced.tail(outputs);
  return x_ = std::move(point);
}

Certificate RowSpace::certify(double tol, bool is_final_iteration) {
  const Certificate reduced = minimizer_->certify(tol / 2, is_final_iteration);
  if (reduced.has_no_minimum()) {  // the unpenalized columns are all kept
    Vector direction = Vector::Zero(model_.layout().dimension());
    for (Index s = 0; s < std::ssize(kept_columns_); ++s)
      model_.layout().as_matrix(direction).row(kept_columns_[s]) =
          reduced_->layout().as_matrix(reduced.recession_direction).row(s);
    return {.recession_direction = std::move(direction)};
  }
  if (reduced.values.size() == 0) return {};
  const Array values = model_.compute_values(point());
  const Array gaps = std::isfinite(reduced.gap) ? Array((values - reduced.get_lower_bounds()).max(0.0))
                                                : Array::Constant(values.size(), kInfinity);
  failed_certificate_count_ += reduced.converged;  // only matters if the fit continues
  return criterion_.make_certificate(values, gaps, tol);
}

}  // namespace fastsgd
