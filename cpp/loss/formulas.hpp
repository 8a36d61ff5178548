// Losses of one linear predictor, each written once for scalars and SIMD vectors. Class targets y are -1 or
// +1.
#pragma once

#include "base/simd.hpp"
#include "loss/loss.hpp"

namespace fastsgd::formula {

template <class V>
struct Derivatives {
  V value;
  V derivative;
  V curvature;
};

template <class V>
struct Interval {
  V low;
  V high;
};

// The default members of a formula. Each formula must declare `static constexpr LossTraits kTraits` itself.
struct Defaults {
  explicit Defaults(const LossOptions& options)
      : epsilon(options.epsilon), power(options.power), quantile(options.quantile) {}

  static double smoothness(double) { return 1; }
  static double link(double mean) { return mean; }
  // Where the loss is linear, how far z can move before the first derivative changes.
  static double get_breakpoint_distance(double /*y*/, double /*z*/) { return 0; }
  // Either of two optional properties tightens the duality gap of a Newton step: see loss/dual_change.hpp.
  // This one says that the third derivative is at most the second in magnitude. The other is a member
  // get_quadratic_range(y, derivative): the first derivatives over which a positive curvature stays the same.
  static constexpr bool kSelfConcordant = false;
  double epsilon;
  double power;
  double quantile;
};

// [low, high], or with `has_dead_zone` the part of it on the same side of 0 as `derivative`.
template <class V>
Interval<V> get_one_side(V derivative, V low, V high, bool has_dead_zone) {
  if (!has_dead_zone) return {low, high};
  return {derivative >= 0.0 ? V{} : low, derivative <= 0.0 ? V{} : high};
}

struct Logistic : Defaults {
  using Defaults::Defaults;
  static constexpr bool kSelfConcordant = true;
  static constexpr LossTraits kTraits{
      .link = Link::logit, .is_classification = true, .has_unattained_infimum = true};
  static double smoothness(double) { return 0.25; }
  static double link(double mean) { return 2 * std::atanh(std::clamp(mean, -1 + 1e-15, 1 - 1e-15)); }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V margin = y * z;
    const V odds = simd::exp(-simd::abs(z));                   // of the less likely class
    const V reciprocal = 1.0 / ((1.0 + odds) * (2.0 + odds));  // one division serves both quotients
    const V max_probability = reciprocal * (2.0 + odds);
    // log(1 + odds) = 2 atanh(s), where s = odds / (2 + odds) <= 1/3. The series takes half the time of a
    // log.
    const V s = reciprocal * (odds + odds * odds);
    const V log1p = s * simd::evaluate_polynomial<16>(s * s, [](int i) { return 2.0 / (2 * i + 1); });
    return {log1p + simd::max(-margin, V{}), -y * (margin > 0.0 ? odds * max_probability : max_probability),
            odds * max_probability * max_probability};
  }
};

struct SquaredHinge : Defaults {
  using Defaults::Defaults;
  static constexpr LossTraits kTraits{.is_classification = true};
  static double get_breakpoint_distance(double y, double z) { return std::max(y * z - 1, 0.0); }
  template <class V>
  Interval<V> get_quadratic_range(V y, V) const {
    return {simd::min(-kInfinity * y, V{}), simd::max(-kInfinity * y, V{})};
  }
  static double smoothness(double) { return 2; }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V violation = simd::max(V{}, 1.0 - y * z);
    return {violation * violation, -2.0 * y * violation, violation > 0.0 ? simd::broadcast<V>(2) : V{}};
  }
};

// The squared hinge, continued linearly where 1 - y z exceeds 2.
struct ModifiedHuber : Defaults {
  using Defaults::Defaults;
  static constexpr LossTraits kTraits{.is_classification = true};
  static double get_breakpoint_distance(double, double z) { return std::max(std::abs(z) - 1, 0.0); }
  template <class V>
  Interval<V> get_quadratic_range(V y, V) const {
    return {simd::min(-4.0 * y, V{}), simd::max(-4.0 * y, V{})};
  }
  static double smoothness(double) { return 2; }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V violation = simd::max(V{}, 1.0 - y * z);
    const V clipped = simd::min(violation, simd::broadcast<V>(2));
    return {clipped * (2.0 * violation - clipped), -2.0 * y * clipped,
            violation * (2.0 - violation) > 0.0 ? simd::broadcast<V>(2) : V{}};
  }
};

struct SquaredError : Defaults {
  using Defaults::Defaults;
  static constexpr LossTraits kTraits{.is_translation_invariant = true, .is_quadratic = true};
  template <class V>
  Interval<V> get_quadratic_range(V, V) const {
    return {simd::broadcast<V>(-kInfinity), simd::broadcast<V>(kInfinity)};
  }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    return {0.5 * (z - y) * (z - y), z - y, simd::broadcast<V>(1)};
  }
};

struct Huber : Defaults {
  using Defaults::Defaults;
  static constexpr LossTraits kTraits{.is_translation_invariant = true, .has_epsilon = true};
  double get_breakpoint_distance(double y, double z) const {
    return std::max(std::abs(z - y) - epsilon, 0.0);
  }
  template <class V>
  Interval<V> get_quadratic_range(V, V) const {
    return {simd::broadcast<V>(-epsilon), simd::broadcast<V>(epsilon)};
  }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V error = z - y;
    const V clipped = simd::clamp(error, -epsilon, epsilon);
    return {clipped * (error - 0.5 * clipped), clipped, clipped == error ? simd::broadcast<V>(1) : V{}};
  }
};

struct SquaredEpsilonInsensitive : Defaults {
  using Defaults::Defaults;
  static constexpr LossTraits kTraits{.is_translation_invariant = true, .has_epsilon = true};
  double get_breakpoint_distance(double y, double z) const {
    return std::max(epsilon - std::abs(z - y), 0.0);
  }
  template <class V>
  Interval<V> get_quadratic_range(V, V derivative) const {
    return get_one_side(derivative, simd::broadcast<V>(-kInfinity), simd::broadcast<V>(kInfinity),
                        epsilon > 0);
  }
  static double smoothness(double) { return 2; }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V excess = z - y - simd::clamp(z - y, -epsilon, epsilon);
    return {excess * excess, 2.0 * excess, simd::abs(z - y) >= epsilon ? simd::broadcast<V>(2) : V{}};
  }
};

// The loss max_u [u (z - y) - dead_zone |u|] over u in [low, high].
template <class V>
struct LinearPieces {
  V low;
  V high;
  double dead_zone = 0;  // half-width
};

template <class Self>
struct PiecewiseLinearLoss : Defaults {
  using Defaults::Defaults;

  static double smoothness(double max_target) { return max_target > 0 ? 1 / max_target : 1; }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const LinearPieces<V> pieces = static_cast<const Self*>(this)->get_pieces(y);
    const V excess = z - y - simd::clamp(z - y, -pieces.dead_zone, pieces.dead_zone);
    const V derivative = excess > 0.0 ? pieces.high : excess < 0.0 ? pieces.low : V{};
    return {derivative * excess, derivative, V{}};
  }
};

struct Hinge : PiecewiseLinearLoss<Hinge> {
  using PiecewiseLinearLoss::PiecewiseLinearLoss;
  static constexpr LossTraits kTraits{.is_classification = true, .is_nonsmooth = true};
  static double smoothness(double) { return 1; }
  template <class V>
  LinearPieces<V> get_pieces(V y) const {
    return {simd::min(-y, V{}), simd::max(-y, V{})};
  }
};

struct EpsilonInsensitive : PiecewiseLinearLoss<EpsilonInsensitive> {
  using PiecewiseLinearLoss::PiecewiseLinearLoss;
  static constexpr LossTraits kTraits{
      .is_translation_invariant = true, .is_nonsmooth = true, .has_epsilon = true};
  template <class V>
  LinearPieces<V> get_pieces(V) const {
    return {simd::broadcast<V>(-1), simd::broadcast<V>(1), epsilon};
  }
};

struct Quantile : PiecewiseLinearLoss<Quantile> {
  using PiecewiseLinearLoss::PiecewiseLinearLoss;
  static constexpr LossTraits kTraits{.is_translation_invariant = true, .is_nonsmooth = true};
  template <class V>
  LinearPieces<V> get_pieces(V) const {
    return {simd::broadcast<V>(-quantile), simd::broadcast<V>(1 - quantile)};
  }
};

// The Moreau envelope of a piecewise linear loss: max_u [u excess - smoothing_parameter u^2 / 2] over u in
// [low, high]. It is quadratic around each breakpoint.
template <class Formula>
struct Smoothed : Defaults {
  Smoothed(const Formula& nonsmooth, const MoreauSmoothing* smoothing)
      : Defaults(nonsmooth), nonsmooth(nonsmooth), smoothing(smoothing) {}
  static constexpr LossTraits kTraits{.is_classification = Formula::kTraits.is_classification,
                                      .is_translation_invariant = Formula::kTraits.is_translation_invariant};
  // The barrier must be 0.
  template <class V>
  Interval<V> get_quadratic_range(V y, V derivative) const {
    const LinearPieces<V> pieces = nonsmooth.get_pieces(y);
    return get_one_side(derivative, pieces.low, pieces.high, pieces.dead_zone > 0);
  }
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const LinearPieces<V> pieces = nonsmooth.get_pieces(y);
    const double smoothing_parameter = smoothing->smoothing_parameter,
                 max_curvature = 1 / smoothing_parameter;
    const V excess = z - y - simd::clamp(z - y, -pieces.dead_zone, pieces.dead_zone),
            unclipped = excess * max_curvature;
    const V derivative = simd::min(simd::max(unclipped, pieces.low), pieces.high);
    const V distance = simd::abs(unclipped - derivative) * smoothing_parameter +
                       simd::max(pieces.dead_zone - simd::abs(z - y), V{});
    const V curvature =
        distance > 0.0
            ? smoothing->barrier / (distance * distance + smoothing->barrier * smoothing_parameter + 1e-300)
            : simd::broadcast<V>(max_curvature);
    return {derivative * (excess - 0.5 * smoothing_parameter * derivative), derivative, curvature};
  }
  Formula nonsmooth;
  const MoreauSmoothing* smoothing;
};

// The deviances below are written in t = z - log y, so that they stay accurate near a perfect fit.
struct LogLink : Defaults {
  using Defaults::Defaults;
  static constexpr bool kSelfConcordant = true;
  static double link(double mean) { return std::log(mean); }
  static double smoothness(double max_target) { return std::max(max_target, 1.0); }

  // e^t - 1 - t, given e^t.
  template <class V>
  static V exp_remainder(V t, V exp_t) {
    const V series =
        t * t * (1.0 / 2 + t * (1.0 / 6 + t * (1.0 / 24 + t * (1.0 / 120 + t * (1.0 / 720 + t / 5040.0)))));
    return simd::abs(t) < 0.02 ? series : exp_t - 1.0 - t;
  }
  template <class V>
  static V log_where_positive(V y) {
    return simd::log(y > 0.0 ? y : simd::broadcast<V>(1));
  }
};

struct Poisson : LogLink {
  using LogLink::LogLink;
  static constexpr LossTraits kTraits{.link = Link::log, .has_unattained_infimum = true};
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V mean = simd::exp(z);
    return {y > 0.0 ? y * exp_remainder(z - log_where_positive(y), mean / y) : mean, mean - y, mean};
  }
};

struct Gamma : LogLink {
  using LogLink::LogLink;
  static constexpr LossTraits kTraits{.link = Link::log};
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const V ratio = y * simd::exp(-z, simd::kMinNormalLog);
    return {exp_remainder(simd::log(y) - z, ratio), 1.0 - ratio, ratio};
  }
};

// For 1 < power < 2.
struct Tweedie : LogLink {
  using LogLink::LogLink;
  static constexpr LossTraits kTraits{.link = Link::log, .has_unattained_infimum = true};
  template <class V>
  Derivatives<V> operator()(V y, V z) const {
    const double growth_rate = 2 - power, decay_rate = power - 1;
    const V log_y = log_where_positive(y);
    const V t = z - log_y, unit = simd::exp(growth_rate * log_y);
    const V growth_term = simd::exp(growth_rate * z),
            decay_term = y > 0.0 ? y * simd::exp(-decay_rate * z) : V{};
    const V deviance = unit * (exp_remainder(growth_rate * t, growth_term / unit) / growth_rate +
                               exp_remainder(-decay_rate * t, decay_term / unit) / decay_rate);
    return {y > 0.0 ? deviance : growth_term / growth_rate, growth_term - decay_term,
            growth_rate * growth_term + decay_rate * decay_term};
  }
};

}  // namespace fastsgd::formula
