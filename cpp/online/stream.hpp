#pragma once

#include "data/dataset.hpp"
#include "model/observations.hpp"
#include "online/null_model.hpp"
#include "online/sort_detector.hpp"

namespace fastsgd {

// One learner per output, with classes fitted one-vs-rest. The caller owns the state: a matrix with a row of
// state_size() doubles per output.
class Stream {
 public:
  Stream(StreamOptions options, const LossOptions& loss);
  Stream(const Stream&) = delete;

  std::string name() const { return learners_[0]->name(); }
  Index columns() const { return options_.column_count; }
  Index outputs() const { return std::ssize(learners_); }
  Index state_size() const { return state_size_; }

  // `warm_start` has a row of coefficients per output. `targets` is a sample of its targets, and may be
  // empty.
  void apply_warm_start(double* state, WarmStartState warm_start, const double* intercepts,
                        std::span<const double> targets) const;
  // Takes one step per row, for each output k unless is_stopped[k]. With a `seed`, the rows are shuffled.
  // Returns each output's weighted mean loss, with each row evaluated before its step.
  Array update(double* state, const Matrix& x, const Observations& observations,
               std::optional<std::uint64_t> seed, Executor& executor,
               std::span<const char> is_stopped = {}) const;
  // Writes a row of coefficients per output: see Learner::read_coefficients.
  void read_coefficients(const double* state, std::span<const Index> column_indices, double* coefficients,
                         double* intercepts, Executor& executor) const;
  bool reduce_learning_rate(double* state, Index output) const {
    return learners_[output]->reduce_learning_rate(get_learner_state(state, output));
  }

 private:
  // Each row of the state starts with the count and the total weight of the rows seen.
  static constexpr Index kHeaderSize = kCacheLineSize;
  template <class T>
  T* get_learner_state(T* state, Index output) const {
    return state + output * state_size() + kHeaderSize;
  }

  // Each row of the state ends with this. All but `class_weight` is used in the first row only.
  struct Footer {
    double class_weight;  // of the output's own class
    double has_warm_start;
    SortDetector sort_detector;
    TargetStatistics statistics;  // present only under has_target_statistics()
  };
  bool has_target_statistics() const {
    return !options_.is_classification && (!options_.alpha || options_.has_default_epsilon);
  }
  Index get_footer_size() const {
    return (sizeof(Footer) - (has_target_statistics() ? 0 : sizeof(TargetStatistics))) / sizeof(double);
  }
  Footer& get_footer(double* state, Index output = 0) const {
    return *reinterpret_cast<Footer*>(state + (output + 1) * state_size() - get_footer_size());
  }

  std::unique_ptr<Learner> make_learner(const Loss& loss) const;
  // Returns whether the chunk belongs to a sorted run.
  bool add_targets(double* state, const ChunkTargets& chunk) const;
  void add_class_weights(double* state, const ChunkTargets& chunk) const;
  NullModel get_null_model(double* state, Index output) const;

  StreamOptions options_;
  LossOptions loss_options_;
  Index state_size_;
  std::vector<std::unique_ptr<Loss>> losses_;
  std::vector<std::unique_ptr<Learner>> learners_;
};

}  // namespace fastsgd
