#pragma once

#include "model/objective.hpp"

namespace fastsgd {

// An objective defined by a callback that returns the mean loss and gradient of given rows. A batch is
// evaluated in chunks, whose differences give the variance.
class CallbackObjective final : public Objective {
 public:
  struct Call {
    const Vector& x;
    const Batch& batch;
    Index position;  // of the chunk in the batch
    Index size;
    std::uint64_t seed;  // the same whenever this chunk is evaluated again
    bool starts_step;    // the first chunk of a new batch, not a line search trial
  };
  using Function = std::function<double(const Call&, Vector& gradient)>;
  struct Properties {
    Index dimension;
    std::optional<Index> row_count;  // absent for an infinite dataset
    Index max_chunk_size;
    bool is_random;  // beyond the choice of rows
  };
  static constexpr Index kInfiniteDatasetEpochSize = 100'000;

  CallbackObjective(Function function, Properties properties, std::uint64_t seed)
      : function_(std::move(function)), properties_(properties), random_(~seed) {}

  Index dimension() const override { return properties_.dimension; }
  Index rows() const override { return properties_.row_count.value_or(kInfiniteRowCount); }
  Index get_epoch_row_count() const override {
    return properties_.row_count.value_or(kInfiniteDatasetEpochSize);
  }
  bool is_random() const override { return properties_.is_random; }
  void request_variance() override { needs_variance_ = true; }

  void evaluate(const Vector& x, const Batch& batch, Evaluation& out) override;
  void evaluate_again(const Vector& x, const Evaluation& reference, Evaluation& out) override;
  void extend(const Vector& x, const Batch& added_rows, const Batch& merged_batch,
              Evaluation& evaluation) override;
  std::unique_ptr<Line> make_line(const Vector& x, const Evaluation& evaluation,
                                  const Vector& direction) override;
  double compute_value(const Vector& x) override;
  WorkCounter& work_counter() override { return work_; }
  // Evaluates a sample of `size` rows with its variance, or all rows. It does not set `Call::starts_step`.
  Evaluation evaluate_sample(const Vector& x, Index size);

  double get_smoothness() override;
  const RowSmoothness& get_row_smoothness() override;
  double get_penalty_convexity() const override;

 private:
  void split_into_chunks(const Batch& batch, bool estimates_variance, Evaluation& out);
  void evaluate_chunks(const Vector& x, Evaluation& out, bool starts_step);

  Function function_;
  Properties properties_;
  Random random_;
  WorkCounter work_;
  bool needs_variance_ = false;
  Vector trial_point_;  // cached, since a line search's last trial is usually the next point evaluated
  Evaluation trial_;
  Vector chunk_gradient_;
};

}  // namespace fastsgd
