// A new link, as one file and one registration.
#include "loss/separable.hpp"

namespace fastsgd {
namespace {

// -log Phi(y z).
struct Probit : formula::Defaults {
  using Defaults::Defaults;
  static double compute_cdf(double z) { return 0.5 * std::erfc(-z / std::numbers::sqrt2); }
  static constexpr LossTraits kTraits{.link = Link::custom,
                                      .inverse_link = compute_cdf,
                                      .is_classification = true,
                                      .has_unattained_infimum = true};

  formula::Derivatives<double> operator()(double y, double z) const {
    // Below -30 the distribution function underflows, and its asymptotic series takes over.
    const double t = y * z, log_density = -0.5 * (t * t + std::log(2 * std::numbers::pi));
    const double log_cdf = t > 0     ? std::log1p(-compute_cdf(-t))
                           : t > -30 ? std::log(compute_cdf(t))
                                     : log_density - std::log(-t - 1 / t);
    const double ratio = std::exp(log_density - log_cdf);
    return {-log_cdf, -y * ratio, ratio * (t + ratio)};
  }
  formula::Derivatives<simd::Pack> operator()(simd::Pack y, simd::Pack z) const {
    formula::Derivatives<simd::Pack> result{};
    for (int lane = 0; lane < simd::kLanes; ++lane) {
      const auto [value, derivative, curvature] = (*this)(y[lane], z[lane]);
      result.value[lane] = value, result.derivative[lane] = derivative, result.curvature[lane] = curvature;
    }
    return result;
  }
};

const bool kIsProbitRegistered = register_formula<Probit>("probit");

}  // namespace

}  // namespace fastsgd
