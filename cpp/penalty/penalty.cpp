#include "penalty/penalty.hpp"

namespace fastsgd {
namespace {

// `power` is 1 for the proximal term and 2 for the quadratic one.
Array compute_strengths(Index feature_count, const PenaltyOptions& options, double fraction, int power) {
  Array strengths = Array::Constant(feature_count + 1, fraction == 0 ? 0 : options.alpha);
  strengths[feature_count] = 0;
  if (fraction == 0) return strengths;
  for (size_t j = 0; j < options.factors.size(); ++j) strengths[j] *= options.factors[j];
  strengths *= fraction;
  for (size_t j = 0; j < options.scales.size(); ++j)
    strengths[j] *= options.scales[j] * (power == 2 ? options.scales[j] : 1);
  return strengths;
}

bool is_constant(std::span<const double> values) {
  return std::ranges::adjacent_find(values, std::not_equal_to{}) == values.end();
}

}  // namespace

Penalty::Penalty(const ParameterLayout& layout, const PenaltyOptions& options)
    : layout_(layout),
      quadratic_(layout, compute_strengths(layout.feature_count, options, 1 - options.l1_ratio, 2)),
      proximal_(make_proximal_penalty(options.norm_name, layout,
                                      compute_strengths(layout.feature_count, options, options.l1_ratio, 1))),
      has_proximal_term_(options.l1_ratio > 0 && (proximal_->strengths() > 0).any()) {
  const auto [min_factor, max_factor] =
      options.factors.empty() ? std::ranges::min_max_result{1.0, 1.0} : std::ranges::minmax(options.factors);
  is_uniform_ = options.alpha * max_factor == 0 || (min_factor == max_factor && is_constant(options.scales));
  has_unpenalized_features_ = options.alpha * min_factor == 0;
}

Penalty::Penalty(const ParameterLayout& layout, const Penalty& other)
    : layout_(layout),
      quadratic_(layout, other.quadratic_.strengths()),
      proximal_(
          make_proximal_penalty(other.proximal_->get_norm_name(), layout, other.proximal_->strengths())),
      has_proximal_term_(other.has_proximal_term_),
      is_uniform_(other.is_uniform_),
      has_unpenalized_features_(other.has_unpenalized_features_) {}

Array Penalty::evaluate(const Vector& x) const {
  Array values = quadratic_.evaluate(x);
  if (has_proximal_term_) values += proximal_->evaluate(x);
  return values;
}

Array Penalty::get_dual_metric() const {
  const Array& l2 = quadratic_.strengths();
  return is_uniform_ ? Array() : Array(l2[0] / l2.head(layout_.feature_count));
}

void Penalty::rescale(double ratio) {
  quadratic_.rescale(ratio);
  proximal_->rescale(ratio);
}

}  // namespace fastsgd
