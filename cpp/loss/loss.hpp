// A loss reads targets and linear predictors, never X.
#pragma once

#include "data/matrix.hpp"
#include "loss/loss_traits.hpp"

namespace fastsgd {

// A block of rows, padded to whole vectors with rows of weight zero. A class target is its index.
struct LossRows {
  const double* target;
  const double* weight;
  const double* predictor;  // predictor[k * stride + i]
  Index stride;
  Index count;
  // If not null, each row's linear predictors are multiplied by this. Only a loss with an unattained infimum
  // reads it.
  const double* scale = nullptr;
};

// One rank-one term of a row's Hessian in its predictors: along e_output, or along e_output - e_other.
struct Term {
  int output;
  int other = -1;
};

struct RowLoss {
  double value;
  double derivative;
};

// The parameters of the Moreau envelope of a nonsmooth loss.
struct MoreauSmoothing {
  double smoothing_parameter;
  // Rows at a distance from the quadratic region report the curvature barrier / distance^2, as in an
  // interior-point method, so that a Newton step does not overshoot their breakpoints.
  double barrier = 0;
};

// Per-row results are laid out as result[k * kBlockRows + i].
//
// Where a loss is nearly linear, its curvature gives a very long Newton step. `curvature_floor` in [0, 1]
// raises the curvature to at least curvature_floor * derivative^2 / (2 * value), that of the tangent
// quadratic whose minimum is 0.
class Loss {
 public:
  virtual ~Loss() = default;

  const LossTraits& traits() const { return traits_; }
  virtual Index outputs() const = 0;
  // The loss of `count` consecutive outputs alone, unless it is multinomial.
  virtual std::unique_ptr<Loss> select_outputs(Index /*first*/, Index /*count*/) const { return nullptr; }
  // The maximum curvature. If it is unbounded, a typical value for targets of this magnitude.
  virtual double smoothness(double max_target) const = 0;

  // Of a single row, unweighted.
  virtual void compute_row_derivatives(double target, const double* predictors,
                                       double* derivatives) const = 0;
  // Of a single row and one output, unweighted.
  virtual RowLoss evaluate_row(double, double) const { return {kNaN, kNaN}; }
  // Adds the weighted losses to values[problem], and writes the weighted first derivatives.
  virtual void evaluate(const LossRows& rows, double* values, double* derivatives) const = 0;
  // Bounds the sum of the rows' Fenchel-Young gaps if each first derivative shrinks by the fraction
  // `shrinkage`. The bound is of second order in `shrinkage`. Infinite if the loss has no better bound than
  // that of scaling down its tangent.
  virtual double bound_scaling_gap(const LossRows&, double /*shrinkage*/) const { return kInfinity; }
  // For a change of each row's dual variable, away from its first derivative and along each term. Writes an
  // upper bound on the unweighted Fenchel-Young gap l(z) + l*(u) - u z that results, and the change as a
  // fraction of the distance over which that bound holds. The gaps of the terms add up.
  virtual void bound_dual_change(const LossRows& rows, std::span<const Term> terms, const double* changes,
                                 double* gaps, double* fractions) const = 0;
  // Writes each term's curvature, unweighted, and zero for rows of weight zero.
  virtual void compute_curvatures(const LossRows& rows, std::span<const Term> terms, double curvature_floor,
                                  double* out) const = 0;
  // Replaces each row's u by its weighted Hessian times u.
  virtual void apply_hessian(const LossRows& rows, double curvature_floor, double* u) const = 0;
  // Writes each row's weighted Hessian as diag(row_diagonal) - rank_one rank_one'. Only a multinomial loss
  // writes `rank_one`.
  virtual void split_hessian(const LossRows& rows, double curvature_floor, double* row_diagonal,
                             double* rank_one) const = 0;

  // One row's step of dual ascent: its minorants become the tangents at t = z + prox_step_size * (old
  // derivatives - derivatives at t). Returns the KKT violation of the old derivatives at z. If that is 0 or
  // negative, nothing has changed, and z could move by its magnitude before anything would.
  virtual double dual_step(double target, const double* z, double prox_step_size, double* derivatives,
                           double* constants, double* scratch) const = 0;
  static Index get_dual_scratch_size(Index outputs) { return 5 * round_up(outputs, 8); }
  // The Moreau envelope of a nonsmooth loss. The caller keeps the argument alive, and may change it.
  virtual std::unique_ptr<Loss> make_smoothed(const MoreauSmoothing*) const { return nullptr; }

  // Treats the predictors as a direction. Writes a positive number where the loss eventually increases along
  // it, and a negative one where it decreases indefinitely.
  virtual void evaluate_recession_function(const LossRows& rows, double* out) const = 0;
  // Constant initial predictors, given the mean target or the class frequencies.
  virtual Vector compute_null_predictors(const Vector& mean) const = 0;

 protected:
  explicit Loss(const LossTraits& traits) : traits_(traits) {}

 private:
  LossTraits traits_;
};

struct LossOptions {
  std::string name;
  Index classes;  // 0 for regression
  bool one_vs_rest;
  double epsilon;
  double power;
  double quantile;
};

struct RegisteredLoss {
  std::string name;
  LossTraits traits;
  std::unique_ptr<Loss> (*make)(const LossOptions&);
};
// See register_formula in loss/separable.hpp.
bool register_loss(RegisteredLoss loss);
std::span<const RegisteredLoss> get_registered_losses();
const RegisteredLoss& find_loss(const std::string& name);
inline std::unique_ptr<Loss> make_loss(const LossOptions& options) {
  return find_loss(options.name).make(options);
}
std::unique_ptr<Loss> make_softmax(Index classes);

}  // namespace fastsgd
