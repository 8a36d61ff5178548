#include "loss/separable.hpp"

namespace fastsgd {
namespace {

// Rosenblatt 1958. Its minimum is w = 0, so only single-row SGD supports it, and the derivative there must
// not be 0.
struct Perceptron : formula::Defaults {
  using Defaults::Defaults;
  static constexpr LossTraits kTraits{.is_classification = true, .has_useful_minimum = false};
  template <class V>
  formula::Derivatives<V> operator()(V y, V z) const {
    return {simd::max(V{}, -y * z), y * z <= 0.0 ? -y : V{}, V{}};
  }
};

const bool kIsPerceptronRegistered = register_formula<Perceptron>("perceptron");

}  // namespace
}  // namespace fastsgd
