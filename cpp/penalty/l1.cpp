#include "linalg/soft_threshold.hpp"
#include "penalty/norm_penalty.hpp"

namespace fastsgd {
namespace {

struct L1Norm {
  static constexpr bool kIsSeparable = true;
  static double evaluate(const auto& w) { return std::abs(w[0]); }
  static double evaluate_dual(const auto& gradient) { return std::abs(gradient[0]); }
  static void apply_prox(auto w, double threshold) { w[0] = soft_threshold(w[0], threshold); }
  static void add_subgradient(const auto& w, double strength, auto gradient) {
    gradient[0] = compute_min_norm_subgradient(w[0], gradient[0], strength);
  }
};

const bool kIsL1Registered = register_norm<L1Norm>("l1");

}  // namespace

}  // namespace fastsgd
