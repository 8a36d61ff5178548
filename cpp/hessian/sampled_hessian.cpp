#include "hessian/sampled_hessian.hpp"

#include "linalg/cholesky_update.hpp"

namespace fastsgd {
namespace {

constexpr double kMaxHessianBlockBytes = 1 << 29;
constexpr Index kMaxPairedClasses = 32;
constexpr Index kMaxUnpenalizedBlockColumns = 1024;
// Below this eigenvalue of the scaled Hessian, the round-off of a float32 Gram matrix is significant.
constexpr double kFloatResolution = 1e-5;

std::vector<Index> choose_block_columns(GlmEvaluator& model, bool uses_all_features) {
  std::vector<Index> columns;
  Index max_columns = 256;  // reduced until the factorization costs at most one pass
  while (max_columns > 16 && model.layout().output_count * estimate_cholesky_cycles(max_columns) >
                                 estimate_pass_cycles(model, Batch::all(model.rows())))
    max_columns /= 2;
  if (!uses_all_features) columns = model.data().find_densest_columns(max_columns);
  const auto is_unpenalized = model.penalty().is_unpenalized();
  const bool includes_unpenalized =
      model.penalty().has_unpenalized_features() && is_unpenalized.count() <= kMaxUnpenalizedBlockColumns;
  for (Index j = 0; j < model.layout().feature_count && (uses_all_features || includes_unpenalized); ++j) {
    if (uses_all_features || is_unpenalized[j]) columns.push_back(j);
  }
  std::ranges::sort(columns);
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

}  // namespace

HessianStructure choose_hessian_structure(const GlmEvaluator& model, double max_passes) {
  const double max_cycles = max_passes * std::max(estimate_pass_cycles(model, Batch::all(model.rows())), 3e4);
  const double size = model.layout().feature_count + 1.0, outputs = model.layout().output_count;
  const auto is_within_limits = [&](double blocks, double order) {
    return blocks * estimate_cholesky_cycles(order) <= max_cycles &&
           blocks * order * order * sizeof(double) <= kMaxHessianBlockBytes;
  };
  const bool has_all_features = is_within_limits(outputs, size);
  return {has_all_features, has_all_features && model.layout().is_multinomial() &&
                                outputs <= kMaxPairedClasses && is_within_limits(1, size * outputs)};
}

SampledHessian::SampledHessian(GlmEvaluator& model, HessianStructure structure)
    : SampledHessian(model, structure, choose_block_columns(model, structure.has_all_features)) {}

SampledHessian::SampledHessian(GlmEvaluator& model, std::vector<Index> columns)
    : SampledHessian(model, {false, model.layout().is_multinomial()}, std::move(columns)) {
  precision_ = Precision::full;
}

SampledHessian::SampledHessian(GlmEvaluator& model, HessianStructure structure, std::vector<Index> columns)
    : model_(model),
      structure_(structure),
      columns_(std::make_unique<GramColumns>(std::move(columns), model.data().matrix(),
                                             model.data().mean_square())),
      precision_(!columns_->scatter && columns_->size() >= 48 && model.observations().outlier_rows.empty()
                     ? Precision::single
                     : Precision::full),
      grams_(model.data().executor().threads()) {
  for (int k = 0; k < model.layout().output_count; ++k) {
    if (!structure.spans_classes) terms_.push_back({k});
    for (int other = 0; structure.spans_classes && other < k; ++other) terms_.push_back({k, other});
  }
  for (Index k = 0; k < model.layout().output_count; k += block_outputs())
    blocks_.emplace_back(block_size() * block_outputs());
}

std::unique_ptr<SampledHessian> SampledHessian::make_with_schur_complement(GlmEvaluator& model) {
  const double size = model.layout().dimension(),
               max_cycles = 10 * estimate_pass_cycles(model, Batch::all(model.rows()));
  const Index max_columns =
      static_cast<Index>(std::min({std::sqrt(max_cycles / (0.1 * size)), kMaxHessianBlockBytes / (32 * size),
                                   0.5 * model.layout().feature_count}));
  // The search for a recession direction needs every unpenalized feature in one block.
  const bool needs_whole_matrix = model.problem().may_lack_minimum() &&
                                  (model.layout().is_multinomial() ||
                                   model.penalty().is_unpenalized().count() > kMaxUnpenalizedBlockColumns);
  if (needs_whole_matrix || max_columns < model.data().matrix().entries_per_row()) return nullptr;
  std::optional<std::vector<Index>> block = find_schur_block(model.data(), max_columns);
  if (!block) return nullptr;
  std::unique_ptr<SampledHessian> hessian(new SampledHessian(model, {false, false, true}, std::move(*block)));
  hessian->precision_ = Precision::full;
  hessian->schur_complements_.resize(model.layout().output_count);
  return hessian;
}

double SampledHessian::estimate_row_cycles() const {
  return model_.layout().output_count *
         (columns_->estimate_row_cycles(precision_) + 2 * model_.data().matrix().estimate_row_cycles(1));
}

double SampledHessian::estimate_factorization_cycles() const {
  return blocks_.size() * estimate_cholesky_cycles(block_size() * block_outputs());
}

template <class Visit>
void SampledHessian::for_each_index(Index block, Visit&& visit) const {
  const Index size = block_size();
  for (Index k = 0; k < block_outputs(); ++k) {
    for (Index j = 0; j < size; ++j) {
      const Index column = j + 1 < size ? columns_->selected[j] : model_.layout().feature_count;
      visit(k * size + j, column * model_.layout().output_count + block + k, column);
    }
  }
}

Vector SampledHessian::gather_block(const Vector& v, Index block) const {
  Vector values(block_size() * block_outputs());
  for_each_index(block, [&](Index row, Index index, Index) { values[row] = v[index]; });
  return values;
}

void SampledHessian::add_gram(const HessianSample& sample, const Term& term, double sign) {
  const Index size = block_size();
  const Eigen::Map<const Array> weights(sample.weight.data(), sample.size());
  if (sample.size() == 0) return;
  const double unit = simd::sum(weights.data(), sample.size()) / sample.size();  // keeps float32 in range
  Dataset& data = model_.data();
  const int task_count =
      data.executor().choose_task_count(sample.size() * estimate_row_cycles() / model_.layout().output_count);
  data.executor().run(task_count, [&](int task_index) {
    if (!grams_[task_index]) grams_[task_index] = make_gram(*columns_, precision_);
    data.for_each_block(Batch::from_indices(sample.rows), task_index, task_count, 1,
                        [&](Block& block, Index position, const RowIndices& rows) {
                          double scaled[kBlockRows];
                          for (Index i = 0; i < rows.count; ++i) scaled[i] = weights[position + i] / unit;
                          block.add_to(*grams_[task_index], scaled);
                          if (size > 1000) data.executor().check_cancellation();
                        });
    grams_[task_index]->flush();
  });

  if (precision_ == Precision::square_root) {
    for (int task_index = 0; task_index < task_count; ++task_index) {
      ColMajorMatrix cholesky_factor = ColMajorMatrix::Zero(size, size);
      grams_[task_index]->move_into(cholesky_factor, unit, 0, size);
      add_cholesky_factor(std::move(cholesky_factor), term);
    }
    return;
  }
  ColMajorMatrix pair = ColMajorMatrix::Zero(term.other < 0 ? 0 : size, term.other < 0 ? 0 : size);
  Eigen::Ref<ColMajorMatrix> total = term.other < 0
                                         ? Eigen::Ref<ColMajorMatrix>(blocks_[term.output].matrix())
                                         : Eigen::Ref<ColMajorMatrix>(pair);
  const int strips = data.executor().choose_task_count(static_cast<double>(size * size));
  data.executor().run(strips, [&](int strip) {
    const auto get_strip_begin = [&](int s) {
      return size - static_cast<Index>(size * std::sqrt(1 - 1.0 * s / strips));
    };
    for (int task_index = 0; task_index < task_count; ++task_index)
      grams_[task_index]->move_into(total, sign * unit, get_strip_begin(strip), get_strip_begin(strip + 1));
  });

  if (!model_.layout().fits_intercept) total.row(size - 1).setZero();
  if (term.other < 0) return;
  auto joint = blocks_[0].matrix();
  pair.triangularView<Eigen::StrictlyUpper>() = pair.transpose();
  joint.block(term.output * size, term.output * size, size, size) += pair;
  joint.block(term.other * size, term.other * size, size, size) += pair;
  joint.block(term.output * size, term.other * size, size, size) -= pair;
}

void SampledHessian::add_cholesky_factor(ColMajorMatrix cholesky_factor, const Term& term) {
  const Index size = block_size();
  Executor& executor = model_.data().executor();
  if (!model_.layout().fits_intercept) cholesky_factor.row(size - 1).setZero();
  if (term.other < 0)
    return update_cholesky_factor(blocks_[term.output].matrix(), cholesky_factor, &executor);
  ColMajorMatrix joint = ColMajorMatrix::Zero(size * block_outputs(), size);
  joint.middleRows(term.output * size, size) = cholesky_factor;
  joint.middleRows(term.other * size, size) = -cholesky_factor;
  update_cholesky_factor(blocks_[0].matrix(), joint, &executor);
}

void SampledHessian::build_diagonal(const Evaluation& evaluation, const CurvatureFilter& filter) {
  const Index outputs = model_.layout().output_count;
  std::vector<Array> buffers(model_.data().choose_task_count(evaluation.batch, outputs),
                             Array(outputs * kBlockRows));
  model_.data().accumulate(
      evaluation.batch, outputs, diagonal_.data(),
      [&](int task_index, Block& block, Index position, const RowIndices& rows, double* g) {
        const LossRows inputs =
            model_.gather_loss_rows(task_index, evaluation.batch, rows, evaluation.predictors.at(position),
                                    evaluation.predictors.stride);
        compute_filtered_curvatures(model_.loss(), inputs, terms_, filter, buffers[task_index].data());
        for (Index k = 0; k < outputs; ++k) {
          buffers[task_index].segment(k * kBlockRows, inputs.count) *=
              Eigen::Map<const Array>(inputs.weight, inputs.count);
        }
        block.square_entries();
        block.add_rows(buffers[task_index].data(), outputs, g);
      });
}

void SampledHessian::build_blocks() {
  mean_curvature_ = 0;
  for (Cholesky& block : blocks_) block.matrix().setZero();
  for (size_t t = 0; t < terms_.size(); ++t) {
    const HessianSample remaining = excluded_.empty() ? HessianSample{} : samples_[t].get_included_rows();
    const HessianSample& sample = excluded_.empty() ? samples_[t] : remaining;
    add_gram(sample, terms_[t], 1);
    mean_curvature_ += simd::sum(sample.weight.data(), sample.size()) * (structure_.spans_classes ? 2 : 1) /
                       model_.layout().output_count;
  }
  if (!(mean_curvature_ > 1e-200)) mean_curvature_ = 1;
  damping_.setZero(model_.layout().feature_count + 1);
  if (options_.damping > 0)
    damping_.head(model_.layout().feature_count) =
        options_.damping * mean_curvature_ * model_.data().compute_typical_squares();
  if (options_.fixes_penalized_features)
    damping_ = model_.penalty().is_unpenalized().select(damping_, 1e6 * mean_curvature_ / model_.metric());
  damping_ += options_.ridge;
  add_ridge();
  apply_schur_complements();
}

void SampledHessian::apply_schur_complements() {
  for (size_t k = 0; k < schur_complements_.size(); ++k) {
    schur_complements_[k].build(model_, *columns_,
                                excluded_.empty() ? samples_[k] : samples_[k].get_included_rows());
    for (Index j = 0; j < model_.layout().feature_count; ++j) {
      if (columns_->slot[j] < 0)
        model_.layout().as_matrix(diagonal_)(j, k) = schur_complements_[k].diagonal()[j];
    }
    const auto loss_diagonal = model_.layout().as_matrix(diagonal_).col(k).array();
    schur_complements_[k].eliminate(
        blocks_[k], model_.penalty().quadratic().strengths() + damping_,
        (loss_diagonal > 1e-270).select(loss_diagonal, mean_curvature_ / model_.metric()),
        model_.data().executor());
  }
}

// Adds the penalty and the damping. For softmax, also adds curvature along an equal shift of all classes,
// which changes no probability. That keeps the matrix nonsingular, and changes no step since the gradient has
// no such component.
void SampledHessian::add_ridge() {
  const bool is_factor_form = precision_ == Precision::square_root;
  const Index size = block_size(), classes = block_outputs();
  for (size_t b = 0; b < blocks_.size(); ++b) {
    auto matrix = blocks_[b].matrix();
    const Vector loss_diagonal =
        is_factor_form ? Vector(matrix.rowwise().squaredNorm()) : Vector(matrix.diagonal());
    Vector ridge(loss_diagonal.size()),
        shift_curvature =
            loss_diagonal.reshaped(size, classes).rowwise().mean() * (classes > 1 ? 1.0 / classes : 0.0);
    for_each_index(b, [&](Index row, Index index, Index column) {
      diagonal_[index] = loss_diagonal[row];
      ridge[row] = model_.penalty().quadratic().strengths()[column] + damping_[column];
      if (model_.penalty().proximal().strengths()[column] > 0)
        shift_curvature[row % size] = 0;  // an L1 penalty has a gradient along the shift
    });

    if (is_factor_form) {
      ColMajorMatrix columns(loss_diagonal.size(), loss_diagonal.size() + size);
      columns << ColMajorMatrix(ridge.cwiseSqrt().asDiagonal()),
          ColMajorMatrix(shift_curvature.cwiseSqrt().asDiagonal()).replicate(classes, 1);
      update_cholesky_factor(matrix, columns, &model_.data().executor());
      continue;
    }
    matrix.diagonal() += ridge;
    for (Index k = 0; k < classes; ++k) {
      for (Index other = 0; other <= k; ++other)
        matrix.block(k * size, other * size, size, size).diagonal() += shift_curvature;
    }
  }
}

void SampledHessian::set_precision(Precision precision) {
  precision_ = precision;
  for (auto& gram : grams_) gram.reset();
}

bool SampledHessian::increase_precision() {
  if (factor_ridge_ < 1e-24) return false;
  factor_ridge_ *= 1e-4;
  set_precision(Precision::square_root);
  return true;
}

void SampledHessian::factor_blocks() {
  Array typical(block_size() * block_outputs());
  for_each_index(
      0, [&](Index row, Index, Index column) { typical[row] = mean_curvature_ / model_.metric()[column]; });
  Executor& executor = model_.data().executor();
  const int task_count =
      std::min<int>(executor.choose_task_count(estimate_factorization_cycles()), blocks_.size());
  executor.run(task_count, [&](int task_index) {
    Executor serial(&executor);
    for (size_t b = task_index; b < blocks_.size(); b += task_count) {
      if (precision_ == Precision::square_root) {
        blocks_[b].regularize_factor(typical, factor_ridge_, executor);
      } else {
        blocks_[b].factor(typical, task_count == 1 ? &executor : &serial);
      }
      executor.check_cancellation();
    }
  });
  is_singular_ = (model_.penalty().has_unpenalized_features() || model_.penalty().has_proximal_term()) &&
                 has_singular_block();
}

bool SampledHessian::has_singular_block() const {
  for (size_t b = 0; b < blocks_.size(); ++b) {
    if (has_schur_complement() ? schur_complements_[b].is_singular(blocks_[b], model_.layout().fits_intercept)
                               : blocks_[b].is_singular())
      return true;
  }
  return false;
}

double SampledHessian::estimate_smallest_eigenvalue() const {
  double min_eigenvalue = kInfinity;
  for (const Cholesky& block : blocks_)
    min_eigenvalue = std::min(min_eigenvalue, block.estimate_smallest_eigenvalue());
  return min_eigenvalue;
}

bool SampledHessian::is_resolved() const {
  return precision_ != Precision::single || options_.damping >= kFloatResolution ||
         estimate_smallest_eigenvalue() >= kFloatResolution;
}

void SampledHessian::build_resolved_blocks() {
  build_blocks();
  factor_blocks();
  if (!is_resolved()) {
    set_precision(Precision::full);
    build_blocks();
    factor_blocks();
  }
}

void SampledHessian::draw_samples(const Evaluation& evaluation, const HessianOptions& options) {
  // Each class occurs in K - 1 pairs, which divide its sample among them.
  const double row_count = options.sample_size.get_row_count(estimate_row_cycles());
  const bool is_divided = structure_.spans_classes && row_count < evaluation.batch.size();
  samples_ = sample_hessian(model_, evaluation, terms_, options.filter,
                            row_count * (is_divided ? 2.0 / model_.layout().output_count : 1), options.seed);
  excluded_.clear();
  needs_restoration_ = is_factored_ = false;
  options_ = options;
  round_off_ = kGradientRoundOff * model_.layout().dimension() * evaluation.value;
  diagonal_.resize(model_.layout().dimension());
}

ColMajorMatrix SampledHessian::assemble() {
  build_blocks();
  return blocks_[0].matrix().selfadjointView<Eigen::Lower>();
}

void SampledHessian::rebuild(const Evaluation& evaluation, const HessianOptions& options) {
  draw_samples(evaluation, options);
  if (!structure_.has_all_features && !has_schur_complement()) build_diagonal(evaluation, options.filter);
  build_resolved_blocks();
  invert_diagonal();
  is_factored_ = true;
}

bool SampledHessian::update_ridge(const Array& change) {
  if (precision_ == Precision::square_root || has_schur_complement()) return false;
  restore_rows();
  bool is_valid = true;
  for (size_t b = 0; b < blocks_.size(); ++b) {
    blocks_[b].restore();
    for_each_index(b, [&](Index row, Index, Index column) {
      double& entry = blocks_[b].matrix()(row, row);
      is_valid &= (entry += change[column]) >= -1e-3 * change[column];
    });
  }
  factor_blocks();
  invert_diagonal();
  return is_valid && is_resolved();
}

void SampledHessian::invert_diagonal() {
  const Vector ones = Vector::Ones(model_.layout().dimension());
  Vector total = diagonal_;
  model_.layout().add_scaled(model_.penalty().quadratic().strengths() + damping_, ones, total);
  const Vector inverse = (total.array() > 1e-290).select(total.array().inverse(), 0.0);
  const double trace = model_.layout().compute_dots(model_.metric(), diagonal_, ones).sum();
  variance_factor_ = trace > 0 ? diagonal_.dot(inverse) / trace : 0.0;
  if (!structure_.has_all_features) inverse_diagonal_ = inverse;
}

// A row that is excluded has its weight negated in the sample.
void SampledHessian::negate_weights(const SampleIndices& indices) {
  for (size_t t = 0; t < terms_.size(); ++t) {
    for (const Index s : indices[t]) samples_[t].weight[s] *= -1;
  }
}

// Updates the matrix if that loses little precision, and otherwise rebuilds it.
void SampledHessian::update_rows(const SampleIndices& indices, double sign) {
  std::vector<HessianSample> changed(terms_.size());
  bool is_valid = precision_ != Precision::square_root && !has_schur_complement();
  for (size_t t = 0; t < terms_.size(); ++t) {
    for (const Index s : indices[t])
      changed[t].add(samples_[t].rows[s], std::abs(samples_[t].weight[s]), 1, 0);
    is_valid &= 2 * changed[t].size() <= samples_[t].size();
  }
  if (is_valid) {
    std::vector<Array> pivots;
    for (Cholesky& block : blocks_) {
      pivots.push_back(block.pivots());
      block.restore();
    }
    for (size_t t = 0; t < terms_.size(); ++t) add_gram(changed[t], terms_[t], sign);
    factor_blocks();
    const double resolution = precision_ == Precision::single ? 1e-2 : 1e-4;
    for (size_t b = 0; b < blocks_.size() && sign < 0; ++b) {
      const Array ratio = blocks_[b].pivots() / pivots[b];
      is_valid &= (ratio > resolution && ratio < 2).all();
    }
  }
  if (!is_valid) build_resolved_blocks();
}

void SampledHessian::restore_rows() {
  if (!std::exchange(needs_restoration_, false) || excluded_.empty()) return;
  negate_weights(excluded_);
  update_rows(std::exchange(excluded_, {}), 1);
}

void SampledHessian::exclude_rows(const SampleIndices& indices) {
  negate_weights(indices);
  excluded_.resize(terms_.size());
  for (size_t t = 0; t < terms_.size(); ++t)
    excluded_[t].insert(excluded_[t].end(), indices[t].begin(), indices[t].end());
  if (is_factored_) update_rows(indices, -1);
}

Vector SampledHessian::solve(const Vector& gradient) {
  restore_rows();
  Vector solution = structure_.has_all_features ? Vector(gradient.size())
                                                : Vector(gradient.cwiseProduct(inverse_diagonal_));
  Executor& executor = model_.data().executor();
  const int task_count = std::min<int>(
      executor.choose_task_count(0.5 * blocks_.size() * block_size() * block_size()), blocks_.size());
  executor.run(task_count, [&](int task_index) {
    for (size_t b = task_index; b < blocks_.size(); b += task_count) {
      if (has_schur_complement()) {
        model_.layout().as_matrix(solution).col(b) = schur_complements_[b].solve(
            blocks_[b], model_.layout().as_matrix(gradient).col(b), is_singular_ ? round_off_ : 0);
        continue;
      }
      Vector block = gather_block(gradient, b);
      const auto is_round_off = (block.array() / blocks_[b].sqrt_diagonal()).square() <= round_off_;
      block = (blocks_[b].is_zero_column() && is_round_off).select(0.0, block);
      block = blocks_[b].solve(block, is_singular_ ? round_off_ : 0);
      for_each_index(b, [&](Index row, Index index, Index) { solution[index] = block[row]; });
    }
  });
  model_.problem().project(solution);
  return solution;
}

Vector SampledHessian::project_onto_null_space(const Vector& x) const {
  Vector projection = x;
  if (!structure_.has_all_features) projection = (inverse_diagonal_.array() == 0).select(x, 0.0);
  for (size_t b = 0; b < blocks_.size(); ++b) {
    const Array& sqrt_diagonal = blocks_[b].sqrt_diagonal();
    const Array block =
        blocks_[b].compute_null_component(gather_block(x, b).array() * sqrt_diagonal).array() / sqrt_diagonal;
    for_each_index(b, [&](Index row, Index index, Index) { projection[index] = block[row]; });
  }
  model_.problem().project(projection);
  return projection;
}

bool SampledHessian::has_null_space() const {
  const Index unfitted_count = model_.layout().fits_intercept ? 0 : block_outputs();
  return has_singular_block() || std::ranges::any_of(blocks_, [&](const Cholesky& block) {
           return block.is_zero_column().count() > unfitted_count;
         });
}

double SampledHessian::estimate_gap_overestimation() const {
  double total = 0, overestimated_total = 0;
  for (const HessianSample& sample : samples_) {
    const auto weights = Array::Map(sample.weight.data(), sample.size()).max(0.0);
    total += weights.sum();
    overestimated_total +=
        (weights / Eigen::ArrayXf::Map(sample.probability.data(), sample.size()).cast<double>()).sum();
  }
  return (total > 0 ? overestimated_total / total : 1) * (structure_.spans_classes ? 2 : 1);
}

bool SampledHessian::has_null_space_component(const Vector& gradient) const {
  double size = 0;
  for (size_t b = 0; b < blocks_.size(); ++b) {
    size += has_schur_complement()
                ? schur_complements_[b].measure_null_component(blocks_[b],
                                                               model_.layout().as_matrix(gradient).col(b))
                : blocks_[b]
                      .compute_null_component(gather_block(gradient, b).array() / blocks_[b].sqrt_diagonal())
                      .squaredNorm();
  }
  return !(size <= round_off_);
}

}  // namespace fastsgd
