#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

class Fixed final : public BatchRule {
 public:
  Fixed(const Options& options, State& state)
      : size_(static_cast<Index>(options.find("size").value_or(state.objective.rows()))) {
    if (size_ == Objective::kInfiniteRowCount)
      throw std::invalid_argument(
          "solver: a Full batch is undefined for an infinite dataset. Use a growing batch.");
  }
  Index get_next_size(const State&) const override { return size_; }
  bool is_growing() const override { return false; }

 private:
  Index size_;
};

// m <- ceil(rate m + 1) (Friedlander and Schmidt 2012).
class Geometric final : public BatchRule {
 public:
  Geometric(const Options& options, State&)
      : rate_(options["rate"]), initial_size_(static_cast<Index>(options["initial"])) {}
  Index get_next_size(const State& state) const override {
    if (state.batch_size == 0) return initial_size_;
    return static_cast<Index>(std::ceil(rate_ * state.batch_size * (1 - 1e-14))) + 1;  // 1.1 * 50 exceeds 55
  }

 private:
  double rate_;
  Index initial_size_;
};

// Grows the batch by 10% while theta^2 |g|^2 < V / m (De et al. 2017).
class VarianceTest final : public BatchRule {
 public:
  VarianceTest(const Options& options, State& state)
      : theta_(options["theta"]), initial_size_(static_cast<Index>(options["initial"])) {
    state.objective.request_variance();
  }
  Index get_next_size(const State& state) const override { return std::max(initial_size_, state.batch_size); }
  Index get_revised_size(const State& state) const override {
    const Index m = state.batch_size;
    return theta_ * theta_ * state.get_min_norm_subgradient().squaredNorm() < state.evaluation.variance / m
               ? m + std::max<Index>(1, m / 10)
               : m;
  }

 private:
  double theta_;
  Index initial_size_;
};

const bool has_batch_rules = Registry<BatchRule>::add<Fixed>("Fixed") &&
                             Registry<BatchRule>::add<Fixed>("Full") &&
                             Registry<BatchRule>::add<Geometric>("Geometric") &&
                             Registry<BatchRule>::add<VarianceTest>("VarianceTest");

}  // namespace
}  // namespace fastsgd
