#include "hessian/schur_complement.hpp"

#include "base/random.hpp"

namespace fastsgd {

namespace {

// Relative to the diagonal. It exceeds the round-off of the subtraction that forms the complement.
constexpr double kRidge = 1e-11;

// The entries of some rows in the features outside a block.
struct OffBlockFeatures {
  Array row_counts;                           // of each feature
  std::vector<std::vector<Index>> conflicts;  // the features of each row that has several
};

// Returns nullopt if more than a fifth of the rows have a conflict.
std::optional<OffBlockFeatures> find_off_block_features(Dataset& data, const Batch& batch,
                                                        const std::uint8_t* in_block) {
  const int task_count = data.choose_task_count(batch, 1);
  const size_t max_conflict_count = batch.size() / 5;
  PartialSums row_counts(data.columns(), task_count);
  std::vector<std::vector<std::vector<Index>>> conflicts(task_count);
  data.executor().run(task_count, [&](int task_index) {
    std::vector<std::vector<Index>> task_conflicts;
    std::vector<Index> off_block;
    data.for_each_block(batch, task_index, task_count, 1, [&](Block& loaded, Index, const RowIndices& rows) {
      for (Index i = 0; i < rows.count && task_conflicts.size() <= max_conflict_count; ++i) {
        const SparseRow row = loaded.entries(i);
        off_block.clear();
        std::copy_if(row.columns, row.columns + row.size, std::back_inserter(off_block),
                     [&](Index j) { return !in_block[j]; });
        for (const Index j : off_block) ++row_counts.get_task_sums(task_index)[j];
        if (off_block.size() > 1) task_conflicts.push_back(off_block);
      }
    });
    conflicts[task_index] = std::move(task_conflicts);
  });
  OffBlockFeatures found{row_counts.compute_total(), {}};
  for (auto& task_conflicts : conflicts)
    std::ranges::move(task_conflicts, std::back_inserter(found.conflicts));
  return found.conflicts.size() <= max_conflict_count ? std::optional(std::move(found)) : std::nullopt;
}

}  // namespace

std::optional<std::vector<Index>> find_schur_block(Dataset& data, Index max_columns) {
  std::vector<Index> block = data.find_densest_columns(max_columns);
  if (!data.matrix().is_sparse() || data.matrix().entries_per_row() > std::ssize(block) + 1.5)
    return std::nullopt;
  std::vector<std::uint8_t> in_block(data.columns());
  for (const Index j : block) in_block[j] = true;
  auto found = find_off_block_features(data, Batch::stratified(data.rows(), 256, 0), in_block.data());
  if (found) found = find_off_block_features(data, Batch::all(data.rows()), in_block.data());
  if (!found) return std::nullopt;

  // Rare levels of the small categorical features are still outside the block. They conflict with another
  // feature in nearly all their rows.
  const Array& row_counts = found->row_counts;
  Array conflicts = Array::Zero(data.columns());
  for (const std::vector<Index>& columns : found->conflicts) conflicts(std::span(columns)) += 1;
  for (std::vector<Index>& columns : found->conflicts) {
    std::erase_if(columns, [&](Index j) { return in_block[j]; });
    std::ranges::sort(columns, {},
                      [&](Index j) { return std::pair(conflicts[j] / row_counts[j], row_counts[j]); });
    for (size_t e = 1; e < columns.size(); ++e) {
      in_block[columns[e]] = true;
      block.push_back(columns[e]);
    }
  }
  if (std::ssize(block) > max_columns) return std::nullopt;
  std::ranges::sort(block);
  return block;
}

void SchurComplement::build(GlmEvaluator& model, const GramColumns& block, const HessianSample& sample) {
  Dataset& data = model.data();
  block_columns_.assign(block.selected.begin(), block.selected.end());
  block_columns_.push_back(data.columns());
  const Batch batch = Batch::from_indices(sample.rows);
  const int task_count =
      model.layout().feature_count * block.size() < 4 * sample.size() * data.matrix().entries_per_row()
          ? data.choose_task_count(batch, 1)
          : 1;
  std::vector<ColMajorMatrix> sums(task_count);
  std::vector<Array> diagonals(task_count);
  sums[0].swap(scaled_);
  data.executor().run(task_count, [&](int task_index) {
    sums[task_index].setZero(block.size(), model.layout().feature_count);
    diagonals[task_index].setZero(model.layout().feature_count);
    data.for_each_block(batch, task_index, task_count, 1,
                        [&](Block& loaded, Index first, const RowIndices& rows) {
                          for (Index i = 0; i < rows.count; ++i) {
                            const SparseRow row = loaded.entries(i);
                            Index off_block = -1;
                            for (Index e = 0; e < row.size; ++e)
                              off_block = block.slot[row.columns[e]] < 0 ? e : off_block;
                            if (off_block < 0) continue;
                            const double factor = sample.weight[first + i] * row.values[off_block];
                            double* const sum = &sums[task_index](0, row.columns[off_block]);
                            diagonals[task_index][row.columns[off_block]] += factor * row.values[off_block];
                            sum[block.size() - 1] += model.layout().fits_intercept * factor;
                            for (Index e = 0; e < row.size; ++e) {
                              if (e != off_block) sum[block.slot[row.columns[e]]] += factor * row.values[e];
                            }
                          }
                        });
  });
  scaled_.swap(sums[0]);
  diagonal_.swap(diagonals[0]);
  for (int task_index = 1; task_index < task_count; ++task_index) {
    scaled_ += sums[task_index];
    diagonal_ += diagonals[task_index];
  }
}

void SchurComplement::eliminate(Cholesky& block, const Array& penalty, const Array& scales,
                                Executor& executor) {
  ridge_ = kRidge * scales;
  inverse_sqrt_diagonal_ = (diagonal_ + (penalty + ridge_).head(diagonal_.size())).rsqrt();
  scaled_.array().rowwise() *= inverse_sqrt_diagonal_.transpose();
  for (Index row = 0; const Index j : block_columns_) block.matrix().diagonal()[row++] += ridge_[j];
  block.subtract_outer(scaled_, executor);
}

// The right-hand side of the complement's system.
Vector SchurComplement::reduce(const Vector& b) const {
  const Vector off_block = inverse_sqrt_diagonal_ * b.array().head(diagonal_.size());
  Vector reduced = b(std::span(block_columns_));
  reduced.noalias() -= scaled_ * off_block;
  return reduced;
}

Vector SchurComplement::solve_regularized(const Cholesky& block, const Vector& b) const {
  const Vector block_solution = block.solve(reduce(b));
  Vector x = b;
  auto off_block = x.array().head(diagonal_.size());
  off_block = inverse_sqrt_diagonal_ *
              (inverse_sqrt_diagonal_ * off_block - (scaled_.transpose() * block_solution).array());
  x(std::span(block_columns_)) = block_solution;
  return x;
}

// Of a right-hand side. ridge / (eigenvalue + ridge) is 1 on the null space and tiny elsewhere.
Vector SchurComplement::compute_null_component(const Cholesky& block, Vector b) const {
  for (int iteration = 0; iteration < 3; ++iteration) b = ridge_ * solve_regularized(block, b).array();
  return b;
}

Vector SchurComplement::solve(const Cholesky& block, const Vector& b, double round_off) const {
  if (round_off == 0) return solve_regularized(block, b);
  const Vector null_component = compute_null_component(block, b);
  if (!(kRidge * (null_component.array().square() / ridge_).sum() <= round_off))
    return solve_regularized(block, b);
  // The solve amplifies what remains of that component, so it is removed from the solution too.
  const Vector x = solve_regularized(block, b - null_component);
  return x.array() - compute_null_component(block, ridge_ * x.array()).array() / ridge_;
}

bool SchurComplement::is_singular(const Cholesky& block, bool fits_intercept) const {
  const Array scales = ridge_.sqrt();
  Vector v = Vector::NullaryExpr(scales.size(), [](Index j) { return random_uniform(0, j) - 0.5; });
  if (!fits_intercept) v.tail(1).setZero();
  for (int iteration = 0; iteration < 2; ++iteration)
    v = scales * solve_regularized(block, scales * v.normalized().array()).array();
  return !(v.norm() < 0.01) || block.is_singular();
}

double SchurComplement::measure_null_component(const Cholesky& block, const Vector& b) const {
  return kRidge * (compute_null_component(block, b).array().square() / ridge_).sum() +
         block.compute_null_component(reduce(b).array() / block.sqrt_diagonal()).squaredNorm();
}

}  // namespace fastsgd
