// A new penalty, as one file and one registration.
#include "penalty/norm_penalty.hpp"

namespace fastsgd {
namespace {

// Of all of a feature's coefficients, so that softmax keeps or drops the feature for every class at once.
struct EuclideanNorm {
  static constexpr bool kIsSeparable = false;
  static double evaluate(const auto& w) { return w.matrix().norm(); }
  static double evaluate_dual(const auto& gradient) { return evaluate(gradient); }
  static void apply_prox(auto w, double threshold) {
    const double norm = evaluate(w);
    w *= norm > threshold ? 1 - threshold / norm : 0;
  }
  static void add_subgradient(const auto& w, double strength, auto gradient) {
    const double norm = evaluate(w);
    norm > 0 ? void(gradient += strength / norm * w) : apply_prox(gradient, strength);
  }
};

const bool kIsEuclideanNormRegistered = register_norm<EuclideanNorm>("euclidean");

}  // namespace

}  // namespace fastsgd
