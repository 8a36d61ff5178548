#pragma once

#include "online/learner.hpp"

namespace fastsgd {

// Running statistics of the stream, in the state of the learners for learning_rate="auto".
struct RowStatistics {
  double row_count;
  double weight;  // including the warm start's
  double warm_start_row_count;
  double residual_scale;  // the typical magnitude of recent residuals

  // An initial intercept that removes the targets' offset from the residuals.
  static double compute_initial_intercept(const StreamOptions& options, const Loss& loss, const Example& row,
                                          const NullModel& null_model) {
    const bool uses_mean =
        !loss.traits().is_translation_invariant && null_model.mean_target > 0;  // 0 has no logarithm
    const double target = uses_mean ? null_model.mean_target : row.target;
    const double predictor =
        options.is_classification ? 0 : loss.compute_null_predictors(Vector::Constant(1, target))[0];
    return (std::isfinite(predictor) ? predictor : 0) - row.offset;
  }

  // Returns `kept_row_count` as a fraction of all previous rows, capped at 1.
  double get_kept_fraction(double kept_row_count) const {
    return std::min(kept_row_count / (row_count + warm_start_row_count), 1.0);
  }
  // Multiplies the count and the weight of all previous rows by `kept_fraction`.
  void discount_rows(double kept_fraction) {
    row_count = kept_fraction * (row_count + std::exchange(warm_start_row_count, 0));
    weight *= kept_fraction;
  }

  // Adds `row` to the statistics. Returns the scale of the linear predictor: `residual_scale` for a
  // translation-invariant loss (0 until a residual is nonzero), otherwise 1.
  double add_row(const Loss& loss, const Example& row, double predictor) {
    ++row_count;
    weight += row.weight;
    if (!loss.traits().is_translation_invariant) return 1;
    const double abs_residual = std::abs(predictor - row.target), rate = std::max(4 / (row_count + 4), 1e-3);
    return residual_scale += residual_scale > 0
                                 ? rate * (std::min(abs_residual, 4 * residual_scale) - residual_scale)
                                 : abs_residual;
  }
};

// Adds a block's mean to a running mean in which a row's weight grows as the cube of its index.
inline void update_recent_mean(double& mean, double& row_count, double block_mean, double block_row_count) {
  row_count += block_row_count;
  mean += (block_mean - mean) * 4 * block_row_count / (row_count + 3 * block_row_count);
}

inline bool has_log_link(const StreamOptions& options, const Loss& loss) {
  return !options.is_classification && !loss.traits().is_translation_invariant;
}

// Under drift the gamma loss's derivative is log-normal, so that a few rows dominate any mean of it.
inline bool has_heavy_tailed_derivative(const StreamOptions& options, const Loss& loss) {
  return has_log_link(options, loss) && !loss.traits().has_unattained_infimum;
}

// Uses two predictors `scale` apart, so that a nearby breakpoint contributes.
inline double compute_secant_curvature(const Loss& loss, double target, double predictor, double scale) {
  if (loss.traits().is_quadratic || scale == 0) return loss.traits().is_quadratic;
  return (loss.evaluate_row(target, predictor + scale / 2).derivative -
          loss.evaluate_row(target, predictor - scale / 2).derivative) /
         scale;
}

struct ImplicitStep {
  double predictor;
  double derivative;
};

// Solves t = z - prox_step_size * derivative(t). A step along that derivative cannot overshoot, for any step
// size.
inline ImplicitStep solve_implicit_step(const StreamOptions& options, const Loss& loss, double target,
                                        double z, double prox_step_size) {
  if (options.is_huber) {  // in closed form, since the bisection of `dual_step` depends on the targets' units
    const double derivative =
        loss.evaluate_row(target, target + (z - target) / (1 + prox_step_size)).derivative;
    return {z - prox_step_size * derivative, derivative};
  }
  double derivative = 0, constant = 0;
  const double distance = loss.dual_step(target, &z, prox_step_size, &derivative, &constant, nullptr);
  return {z - (loss.traits().is_nonsmooth ? prox_step_size * derivative
                                          : std::copysign(std::max(distance, 0.0), derivative)),
          derivative};
}

}  // namespace fastsgd
