#include "hessian/column_quadratic.hpp"

#include <numeric>

#include "linalg/cholesky.hpp"

namespace fastsgd {

// Calls work(task_index, band, first row, row count). The task count depends on the entries in `list`.
template <class Work>
void ColumnQuadratic::for_each_band(std::span<const Index> list, Work&& work) const {
  double cycles = 2.0 * rows_ * outputs_;
  for (const Index c : list) cycles += 20 + 1.5 * coordinates_[c].column.size;
  const Index task_count = std::min<Index>(executor_.choose_task_count(cycles), packed_.bands());
  executor_.run(task_count, [&](int task_index) {
    for (Index band = task_index; band < packed_.bands(); band += task_count) {
      const Index first = packed_.get_band_begin(band);
      work(task_index, band, first, packed_.get_band_begin(band + 1) - first);
      executor_.check_cancellation();
    }
  });
}

// Calls visit(index in `list`, the coordinate's piece of this band, its output).
template <class Visit>
void ColumnQuadratic::for_each_piece(std::span<const Index> list, Index band, Visit&& visit) const {
  const Index last = std::ssize(list) - 1;
  const auto piece = [&](Index s) { return coordinates_[list[std::min(s, last)]].column.segments + band; };
  for (Index s = 0; s <= last; ++s) {
    __builtin_prefetch(piece(s + 8));
    piece(s + 3)->prefetch_start();
    visit(s, *piece(s), coordinates_[list[s]].output);
    if (s % 256 == 255) executor_.check_cancellation();
  }
}

ColumnQuadratic::ColumnQuadratic(GlmEvaluator& model, const Evaluation& evaluation, double curvature_floor,
                                 const PackedColumns& columns, std::span<const Index> indices)
    : model_(model),
      evaluation_(evaluation),
      curvature_floor_(curvature_floor),
      packed_(columns),
      executor_(model.data().executor()),
      rows_(model.rows()),
      outputs_(model.layout().output_count),
      is_multinomial_(model.layout().is_multinomial()),
      row_diagonal_(rows_, outputs_),
      rank_one_(is_multinomial_ ? rows_ : 0, outputs_),
      row_products_(Eigen::ArrayXXd::Zero(rows_, outputs_)),
      predictor_changes_(row_products_),
      rank_one_products_(Array::Zero(rank_one_.rows())),
      step_(Array::Zero(indices.size())),
      intercept_step_(Vector::Zero(outputs_)),
      applied_intercept_step_(intercept_step_) {
  evaluate_loss();
  initial_derivatives_ = row_products_;
  row_products_.setZero();
  inverse_intercept_hessian_ =
      model.layout().fits_intercept ? invert_intercept_hessian() : ColMajorMatrix::Zero(outputs_, outputs_);
  for (const Index index : indices)
    coordinates_.push_back({columns[index / outputs_], index % outputs_,
                            model.penalty().quadratic().strengths()[index / outputs_]});
  diagonal_.resize(step_.size());
  intercept_coupling_.setZero(outputs_, step_.size());
  means_.resize(outputs_, step_.size());
  compute_diagonal();
  intercept_step_ = -inverse_intercept_hessian_ * evaluation.gradient.tail(outputs_);
}

double ColumnQuadratic::compute_entry(Index c, Index other) const {
  const auto& [a, k, ridge] = coordinates_[c];
  const PackedColumns::Column& b = coordinates_[other].column;
  double sum = 0;
  for (Index band = 0; band < packed_.bands(); ++band) {
    const PackedColumns::Segment left = a.segments[band], right = b.segments[band];
    const double* const row_diagonal = row_diagonal_.col(k).data() + packed_.get_band_begin(band);
    for (Index e = 0, f = 0; e < left.size && f < right.size;) {
      const Index i = left.rows[e], j = right.rows[f];
      sum += (i == j) * row_diagonal[i] * left.values[e] * right.values[f];
      e += i <= j;
      f += j <= i;
    }
  }
  return sum * a.scale * b.scale - means_.col(c).dot(intercept_coupling_.col(other));
}

double ColumnQuadratic::compute_product(Index c) const {
  const auto& [column, k, ridge] = coordinates_[c];
  double sum = 0;
  for (Index band = 0; band < packed_.bands(); ++band)
    sum += column.segments[band].dot(row_products_.col(k).data() + packed_.get_band_begin(band));
  if (is_multinomial_)
    packed_.for_each_entry(
        column, [&](Index i, double value) { sum -= value * rank_one_(i, k) * rank_one_products_[i]; });
  return complete_product(c, sum);
}

void ColumnQuadratic::update_coordinate(Index c, double change) {
  const auto& [column, k, ridge] = coordinates_[c];
  step_[c] += change;
  intercept_step_ -= change * means_.col(c);
  const double factor = change * column.scale, *const row_diagonal = &row_diagonal_(0, k);
  packed_.for_each_entry(column, [=, products = &row_products_(0, k), changes = &predictor_changes_(0, k)](
                                     Index i, double value) {
    products[i] += factor * value * row_diagonal[i];
    changes[i] += factor * value;
  });
  if (is_multinomial_)
    packed_.for_each_entry(
        column, [&](Index i, double value) { rank_one_products_[i] += factor * value * rank_one_(i, k); });
}

Array ColumnQuadratic::compute_products(std::span<const Index> list) const {
  PartialSums sums(std::ssize(list), executor_.threads());
  for_each_band(list, [&](int task_index, Index band, Index first, Index count) {
    Eigen::ArrayXXd products = row_products_.middleRows(first, count);
    if (is_multinomial_)
      products -= rank_one_.middleRows(first, count).colwise() * rank_one_products_.segment(first, count);
    const double unit = products.abs().maxCoeff() + 1e-300;
    const Eigen::ArrayXXf single = (products * (1 / unit)).cast<float>();
    for_each_piece(list, band,
                   [&, sum = sums.get_task_sums(task_index)](Index s, PackedColumns::Segment piece, Index k) {
                     sum[s] += unit * piece.dot(&single(0, k));
                   });
  });
  Array result = sums.compute_total();
  for (Index s = 0; s < result.size(); ++s) result[s] = complete_product(list[s], result[s]);
  return result;
}

double ColumnQuadratic::set_direction(std::span<const Index> list, const Array& v) {
  executor_.check_cancellation();
  compute_direction_predictors(list, v);
  direction_.intercept.setZero(outputs_);
  direction_.coordinates.setZero(step_.size());
  double curvature = 0;
  for (Index s = 0; s < v.size(); ++s) {
    direction_.coordinates[list[s]] = v[s];
    direction_.intercept -= v[s] * means_.col(list[s]);
    curvature += coordinates_[list[s]].ridge * v[s] * v[s];
  }
  Array rank_one_product = Array::Zero(rank_one_.rows());
  for (Index k = 0; k < outputs_; ++k) {
    const auto u = direction_.predictors.col(k) + direction_.intercept[k];
    curvature += (row_diagonal_.col(k) * u.square()).sum();
    if (is_multinomial_) rank_one_product += rank_one_.col(k) * u;
  }
  return curvature - rank_one_product.square().sum();
}

void ColumnQuadratic::take_step(double step) {
  step_ += step * direction_.coordinates;
  intercept_step_ += step * direction_.intercept;
  row_products_ += step * row_diagonal_ * direction_.predictors;
  predictor_changes_ += step * direction_.predictors;
  for (Index k = 0; k < outputs_ && is_multinomial_; ++k)
    rank_one_products_ += step * rank_one_.col(k) * direction_.predictors.col(k);
}

void ColumnQuadratic::relinearize() {
  evaluate_loss();
  applied_intercept_step_ = intercept_step_;
  intercept_step_ -= inverse_intercept_hessian_ * row_products_.colwise().sum().matrix().transpose();
  row_products_ -= initial_derivatives_;
  rank_one_products_.setZero();
}

// Computes the rows' Hessians at the current predictors, and writes their first derivatives to row_products_.
void ColumnQuadratic::evaluate_loss() {
  model_.for_each_loss_block(
      evaluation_.batch, evaluation_.predictors,
      [&](int, LossBlock& scratch, Index first, const RowIndices& rows, LossRows inputs) {
        Eigen::ArrayXXd z = Eigen::ArrayXXd::Zero(inputs.count, outputs_);
        for (Index k = 0; k < outputs_; ++k) {
          z.col(k).head(rows.count) =
              Eigen::Map<const Array>(inputs.predictor + k * inputs.stride, rows.count) +
              predictor_changes_.col(k).segment(first, rows.count) + intercept_step_[k];
        }
        inputs.predictor = z.data();
        inputs.stride = z.rows();
        const auto copy_rows = [&](const Buffer<double>& from, Eigen::ArrayXXd& to) {
          for (Index k = 0; k < outputs_; ++k) std::copy_n(&from[k * kBlockRows], rows.count, &to(first, k));
        };
        model_.loss().split_hessian(inputs, curvature_floor_, scratch.derivatives.data(),
                                    scratch.predictors.data());
        copy_rows(scratch.derivatives, row_diagonal_);
        if (is_multinomial_) copy_rows(scratch.predictors, rank_one_);
        Array unused = Array::Zero(outputs_);
        model_.loss().evaluate(inputs, unused.data(), scratch.derivatives.data());
        copy_rows(scratch.derivatives, row_products_);
      });
}

// Computes the diagonal, and each coordinate's coupling to the intercepts.
void ColumnQuadratic::compute_diagonal() {
  std::vector<Index> all(step_.size());
  std::iota(all.begin(), all.end(), 0);
  const RowMajorMatrix row_major_rank_one = rank_one_;
  const Index record_size = 1 + outputs_;
  PartialSums sums(record_size * step_.size(), executor_.threads());
  for_each_band(all, [&](int task_index, Index band, Index first, Index) {
    for_each_piece(all, band, [&](Index c, PackedColumns::Segment piece, Index k) {
      double* const sum = sums.get_task_sums(task_index) + record_size * c;
      const auto [weighted, squares] = piece.compute_moments(&row_diagonal_(first, k));
      sum[0] += squares;
      sum[1 + k] += weighted;
      for (Index e = 0; is_multinomial_ && e < piece.size; ++e) {
        const Index i = first + piece.rows[e];
        const double rank_one_term = rank_one_(i, k) * piece.values[e];
        sum[0] -= rank_one_term * rank_one_term;
        Vector::Map(sum + 1, outputs_) -= rank_one_term * row_major_rank_one.row(i).transpose();
      }
    });
  });
  const Array total = sums.compute_total();
  for (Index c = 0; c < step_.size(); ++c) {
    const auto& [column, k, ridge] = coordinates_[c];
    intercept_coupling_.col(c) = column.scale * total.segment(record_size * c + 1, outputs_);
    means_.col(c) = inverse_intercept_hessian_.lazyProduct(intercept_coupling_.col(c));
    const double squares = column.scale * column.scale * total[record_size * c];
    diagonal_[c] = ridge + std::max(squares - means_.col(c).dot(intercept_coupling_.col(c)), 1e-12 * squares);
  }
}

// Returns (H d)_c, given the dot product of the packed column with row_products_.
double ColumnQuadratic::complete_product(Index c, double product) const {
  double sum = coordinates_[c].column.scale * product + coordinates_[c].ridge * step_[c];
  for (Index k = 0; k < outputs_; ++k)
    sum += intercept_coupling_(k, c) * (intercept_step_[k] - applied_intercept_step_[k]);
  return sum;
}

void ColumnQuadratic::compute_direction_predictors(std::span<const Index> list, const Array& v) {
  Array factors =
      Array::NullaryExpr(v.size(), [&](Index s) { return v[s] * coordinates_[list[s]].column.scale; });
  const double unit = factors.abs().maxCoeff() + 1e-300;
  factors /= unit;
  direction_.predictors.resize(rows_, outputs_);
  for_each_band(list, [&](int, Index band, Index first, Index count) {
    Eigen::ArrayXXf sums = Eigen::ArrayXXf::Zero(count, outputs_);
    for_each_piece(list, band, [&](Index s, PackedColumns::Segment piece, Index k) {
      piece.add_to(&sums(0, k), static_cast<float>(factors[s]));
    });
    direction_.predictors.middleRows(first, count) = unit * sums.cast<double>();
  });
}

ColMajorMatrix ColumnQuadratic::invert_intercept_hessian() const {
  ColMajorMatrix matrix = row_diagonal_.colwise().sum().matrix().asDiagonal();
  if (is_multinomial_) {
    matrix -= rank_one_.matrix().transpose().lazyProduct(rank_one_.matrix());
    matrix.array() += matrix.diagonal().mean() / outputs_;  // see SampledHessian::add_ridge
  }
  ColMajorMatrix inverse = ColMajorMatrix::Identity(outputs_, outputs_);
  for (auto column : inverse.colwise()) column = solve_symmetric(matrix, column);
  return inverse;
}

}  // namespace fastsgd
