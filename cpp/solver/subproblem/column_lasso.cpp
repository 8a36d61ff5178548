#include "solver/subproblem/column_lasso.hpp"

#include "base/ranking.hpp"
#include "data/correlated_pairs.hpp"
#include "linalg/soft_threshold.hpp"
#include "solver/subproblem/owl_qn.hpp"

namespace fastsgd {
namespace {

constexpr double kStableActiveSetDecrement =
    0.1;  // the relative decrement below which the active set changes little

}  // namespace

// Features that may enter later. A gradient varies by a multiple of its noise while the others are fitted,
// and on wide data most gradients are pure noise.
std::vector<Index> ColumnLasso::select_candidate_features(const Subproblem& subproblem, Index count) const {
  const Index d = model_.layout().feature_count;
  const Array dual_norms = model_.penalty().proximal().compute_dual_norms(subproblem.evaluation.gradient);
  const double noise = (dual_norms.square() * model_.metric()).head(d).mean();
  const Array violation_ratio =
      (dual_norms.head(d) + 2 * (noise * model_.data().mean_square()).sqrt()) /
      (subproblem.continuation_factor * model_.penalty().proximal().strengths().head(d));
  std::vector<std::pair<double, Index>> candidates;
  for (Index j = 0; j < d; ++j) {
    if (violation_ratio[j] > 1 && !packed_.contains(j)) candidates.emplace_back(-violation_ratio[j], j);
  }
  return select_lowest_scores(std::move(candidates), count);
}

// Returns the coordinates to optimize, and packs their columns. Packing reads X, so far from the minimum a
// few entering features are deferred.
std::vector<Index> ColumnLasso::choose_coordinates(const Subproblem& subproblem) {
  const Index outputs = model_.layout().output_count;
  std::vector<Index> indices;
  // Squared subgradients: of all the coordinates, and of those not yet packed.
  double total_kkt_violation = 0, unpacked_violation = 0;
  bool has_unpacked_nonzero = false;
  for (const Index j : subproblem.columns) {
    for (Index index = j * outputs; index < (j + 1) * outputs; ++index) {
      const double w = subproblem.x[index], gradient = subproblem.evaluation.gradient[index],
                   l1 = subproblem.continuation_factor * model_.penalty().proximal().strengths()[j];
      if (w == 0 && std::abs(gradient) < kNearViolationFraction * l1) continue;
      indices.push_back(index);
      const double square = std::pow(compute_min_norm_subgradient(w, gradient, l1), 2) * model_.metric()[j];
      total_kkt_violation += square;
      if (!packed_.contains(j)) unpacked_violation += square, has_unpacked_nonzero |= w != 0;
    }
  }
  if (has_unpacked_nonzero ||
      unpacked_violation >
          (subproblem.relative_decrement < kStableActiveSetDecrement ? 0 : 0.3 * total_kkt_violation)) {
    std::vector<Index> columns_to_pack =
        select_candidate_features(subproblem, (packed_.empty() ? 3 : 0.3) * subproblem.columns.size());
    columns_to_pack.insert(columns_to_pack.end(), subproblem.columns.begin(), subproblem.columns.end());
    packed_.add(std::move(columns_to_pack));
  }
  std::erase_if(indices, [&](Index index) { return !packed_.contains(index / outputs); });
  return indices;
}

void ColumnLasso::remap_memory(const Subproblem& subproblem, std::vector<Index> indices) {
  if (subproblem.relative_decrement > 0.2) memory_.clear();
  std::vector<Index> old_positions;
  for (const Index index : indices) {
    const auto found = std::ranges::lower_bound(indices_, index);
    old_positions.push_back(found != indices_.end() && *found == index && subproblem.x[index] != 0
                                ? found - indices_.begin()
                                : -1);
  }
  memory_.change_coordinates([&](const Vector& v) -> Vector {
    return Vector::NullaryExpr(old_positions.size(),
                               [&](Index c) { return old_positions[c] < 0 ? 0.0 : v[old_positions[c]]; });
  });
  indices_ = std::move(indices);
}

// The tolerance on each coordinate's minimum-norm subgradient. See compute_penalty_gap.
Array ColumnLasso::compute_tolerances(const Subproblem& subproblem) const {
  const double gap = subproblem.allowed_gap,
               shrinkage =
                   std::min(0.7 * gap / model_.penalty().proximal().evaluate(subproblem.x).sum(), 0.1);
  return Array::NullaryExpr(indices_.size(), [&](Index c) {
    const Index j = indices_[c] / model_.layout().output_count;
    return std::max(shrinkage * model_.penalty().proximal().strengths()[j],
                    std::sqrt(model_.penalty().quadratic().strengths()[j] * gap / indices_.size()));
  });
}

bool ColumnLasso::solve(const Subproblem& subproblem, Vector& target) {
  const Index outputs = model_.layout().output_count;
  remap_memory(subproblem, choose_coordinates(subproblem));
  const std::span<const Index> indices = indices_;  // Eigen would copy a vector of indices
  ColumnQuadratic hessian(model_, subproblem.evaluation, subproblem.curvature_floor, packed_, indices);
  const Array l1 = subproblem.continuation_factor * Array::NullaryExpr(indices.size(), [&](Index c) {
                     return model_.penalty().proximal().strengths()[indices[c] / outputs];
                   });
  OwlQn solver(hessian, subproblem.evaluation.gradient(indices), l1, subproblem.x(indices), memory_,
               model_.data().executor());
  bool is_within_tolerance = false;
  if (!subproblem.uses_true_loss) {
    solver.solve(std::min(0.1, 0.3 * subproblem.accuracy));
  } else if (subproblem.relative_decrement > kStableActiveSetDecrement ||
             subproblem.continuation_factor > 1) {
    solver.solve_true_loss(0.02,
                           Array::Zero(indices.size()));  // more would be wasted while the active set changes
  } else {
    if (outputs == 1 && model_.data().matrix().is_sparse())
      solver.set_correlated_pairs(find_correlated_pairs(packed_, indices, model_.data().executor()));
    is_within_tolerance = solver.solve_true_loss(1e-7, compute_tolerances(subproblem));
  }
  target(indices) = solver.point().matrix();
  target.tail(outputs) += hessian.intercept_step();
  return is_within_tolerance;
}

}  // namespace fastsgd
