#include <numeric>

#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

class WithoutReplacement : public Sampler {
 public:
  // Gower et al. 2019.
  double compute_batch_smoothness(Objective& objective, double m) const override {
    const double n = static_cast<double>(objective.rows()),
                 max_smoothness = objective.get_row_smoothness().max;
    return m == 1 ? max_smoothness
                  : (n * (m - 1) * objective.get_smoothness() + (n - m) * max_smoothness) / (m * (n - 1));
  }
};

// Shuffles incrementally. A batch that spans two epochs still has no duplicate rows.
class Reshuffle final : public WithoutReplacement {
 public:
  Reshuffle(const Options&, State& state) : random_(state.seed), order_(state.objective.rows()) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  void draw(Index count, std::vector<Index>& rows) override {
    const Index n = std::ssize(order_);
    if (rows.empty()) available_count_ = n;
    while (count > 0) {
      if (position_ == n) {
        position_ = 0;
        available_count_ = n - std::ssize(rows);
      }
      const Index run_length = std::min(count, n - position_);
      random_.shuffle_front(std::span(order_).subspan(position_, available_count_ - position_), run_length);
      rows.insert(rows.end(), order_.begin() + position_, order_.begin() + position_ + run_length);
      position_ += run_length;
      count -= run_length;
    }
  }

 private:
  Random random_;
  std::vector<Index> order_;
  Index position_ = 0;
  Index available_count_ = 0;  // order_ from this index on is in the current batch
};

// Cycles through the rows in their original order, or through `kPermutationCount` fixed permutations.
template <int kPermutationCount>
class Cycle final : public WithoutReplacement {
 public:
  Cycle(const Options&, State& state) : order_(std::max(kPermutationCount, 1) * state.objective.rows()) {
    const Index n = state.objective.rows();
    for (size_t i = 0; i < order_.size(); ++i) order_[i] = i % n;
    Random random(state.seed);
    for (int p = 0; p < kPermutationCount; ++p) random.shuffle_front(std::span(order_).subspan(p * n, n), n);
  }

  void draw(Index count, std::vector<Index>& rows) override {
    for (; count > 0; --count) {
      rows.push_back(order_[position_]);
      if (++position_ == order_.size()) position_ = 0;
    }
  }

 private:
  std::vector<Index> order_;
  size_t position_ = 0;
};

double compute_iid_batch_smoothness(Objective& objective, double single_row_smoothness, double m) {
  return m == 1 ? single_row_smoothness
                : (1 - 1 / m) * objective.get_smoothness() + single_row_smoothness / m;
}

class WithReplacement final : public Sampler {
 public:
  WithReplacement(const Options&, State& state) : random_(state.seed), row_count_(state.objective.rows()) {}
  void draw(Index count, std::vector<Index>& rows) override {
    for (; count > 0; --count) rows.push_back(random_.next_index(row_count_));
  }
  double compute_batch_smoothness(Objective& objective, double m) const override {
    return compute_iid_batch_smoothness(objective, objective.get_row_smoothness().max, m);
  }

 private:
  Random random_;
  Index row_count_;
};

// n p_i = uniform + (1 - uniform) L_i / mean L (Needell, Srebro and Ward 2014).
class Importance final : public Sampler {
 public:
  Importance(const Options& options, State& state) : random_(state.seed) {
    const RowSmoothness& rows = state.objective.get_row_smoothness();
    const double uniform = options["uniform"];
    cumulative_ = uniform + (1 - uniform) * rows.values / rows.mean;
    factors_ = (cumulative_ > 0).select(cumulative_.inverse(), 0.0);
    std::partial_sum(cumulative_.begin(), cumulative_.end(), cumulative_.begin());
    single_row_smoothness_ = std::min(rows.max / uniform, rows.mean / (1 - uniform));
  }

  void draw(Index count, std::vector<Index>& rows) override {
    const auto last = cumulative_.end() - 1;
    for (; count > 0; --count) {
      rows.push_back(std::upper_bound(cumulative_.begin(), last, random_.next_uniform() * *last) -
                     cumulative_.begin());
    }
  }
  const double* get_row_factors() const override { return factors_.data(); }
  double compute_batch_smoothness(Objective& objective, double m) const override {
    return compute_iid_batch_smoothness(objective, single_row_smoothness_, m);
  }

 private:
  Random random_;
  Array cumulative_;
  Array factors_;
  double single_row_smoothness_;
};

using Samplers = Registry<Sampler>;
const bool has_samplers = Samplers::add<Reshuffle>("Reshuffle") && Samplers::add<Cycle<0>>("InOrder") &&
                          Samplers::add<Cycle<2>>("TwoPermutations") &&
                          Samplers::add<WithReplacement>("WithReplacement") &&
                          Samplers::add<Importance>("Importance");

}  // namespace
}  // namespace fastsgd
