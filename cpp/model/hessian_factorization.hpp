#pragma once

#include "linalg/parameter_layout.hpp"
#include "model/objective.hpp"

namespace fastsgd {

// Of one squared entry of a gradient, over F, once the Hessian's diagonal is scaled to 1.
inline constexpr double kGradientRoundOff = 1e-27;

// Which entries of the Hessian are factored.
struct HessianStructure {
  // Whether it approximates the whole Hessian, and not only some of its blocks.
  bool is_full(const ParameterLayout& layout) const {
    return has_all_features && (spans_classes || !layout.is_multinomial());
  }
  // Whether its Newton step gives a duality gap. A Schur complement is exact too.
  bool bounds_gap(const ParameterLayout& layout) const {
    return is_full(layout) || (has_schur_complement && !layout.is_multinomial());
  }

  bool has_all_features;  // in the dense block; if not, the other features have a diagonal
  bool spans_classes;     // one block for all of softmax's classes, instead of one each
  bool has_schur_complement = false;
};

// The rows to draw for each block: as many as a budget of cycles allows, and at least `min_row_count`.
struct SampleSize {
  double get_row_count(double cycles_per_row) const {
    return factor * std::max(min_row_count, max_cycles / cycles_per_row);
  }

  double min_row_count = kInfinity;
  double max_cycles = 0;
  double factor = 1;
};

// How a row's curvature is read. See Loss for `curvature_floor`. A curvature below `threshold` counts as 0.
struct CurvatureFilter {
  double curvature_floor = 0;
  double threshold = 0;
};

struct HessianOptions {
  SampleSize sample_size = {};
  CurvatureFilter filter = {};
  double damping = 0;  // a ridge of damping * mean curvature * each feature's typical square
  std::uint64_t seed = 0;
  bool fixes_penalized_features = false;  // by a large ridge on each
  double ridge = 0;                       // on every feature alike, and on the intercept
};

struct HessianCosts {
  Index block_size;
  double cycles_per_row;  // of the sample
  double factorization_cycles;
};

// A factored approximation of the Hessian of the smooth objective.
class HessianFactorization {
 public:
  virtual ~HessianFactorization() = default;

  virtual HessianStructure structure() const = 0;
  virtual HessianCosts get_costs() const = 0;

  // `evaluation` must be the oracle's latest batch.
  virtual void rebuild(const Evaluation& evaluation, const HessianOptions& options) = 0;
  // Adds `change` to each feature's L2 strength, and keeps the rows. Returns false if a rebuild is needed
  // instead.
  virtual bool update_ridge(const Array& /*change*/) { return false; }
  // Lets later rebuilds resolve smaller eigenvalues, at a higher cost. Returns false at the limit.
  virtual bool increase_precision() { return false; }

  virtual Vector solve(const Vector& gradient) = 0;
  virtual bool is_singular() const = 0;
  // Whether the matrix is singular, or a coefficient has no curvature at all.
  virtual bool has_null_space() const = 0;
  // Whether more of the gradient than round-off lies where the matrix is singular.
  virtual bool has_null_space_component(const Vector& gradient) const = 0;
  // Of the blocks, scaled to a unit diagonal.
  virtual double estimate_smallest_eigenvalue() const = 0;
  // The mean of 1 / probability over the sample, by weight: about the ratio of the Newton step's duality gap
  // to the true gap.
  virtual double estimate_gap_overestimation() const = 0;
  // Adds the damping times v, which is nonzero only on a partial batch.
  virtual void add_damping(const Vector& /*v*/, Vector& /*out*/) const {}
  // Estimates tr(H^-1 C) / tr(M C) for a covariance C of gradients. It converts a variance from the feature
  // metric M to H.
  virtual double get_variance_factor() const { return 0; }
};

}  // namespace fastsgd
