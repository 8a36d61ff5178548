#pragma once

#include "model/loss_oracle.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// Splits the classes into groups of consecutive ones, gives each its own minimizer, and iterates the
// unfinished ones.
class OneVsRest final : public Minimizer {
 public:
  struct Grouping {
    Index group_count;
    bool is_concurrent;  // each group takes one thread; otherwise they take all the threads in turn
    bool is_reported;    // in name()
  };
  OneVsRest(LossOracle& oracle, Vector start, const Grouping& grouping,
            const MinimizerFactory& make_minimizer);

  std::string name() const override {
    return groups_[0].minimizer->name() + (grouping_.is_reported ? " for each class" : "");
  }
  IterationSummary run_iteration(const IterationRequest& request) override;
  const Vector& point() const override;
  std::vector<Vector> get_fallback_points() const override;
  Certificate certify(double tol, bool is_final_iteration) override;
  bool rescale_penalty_state(double ratio) override;

 private:
  struct Group {
    void run_iteration(const IterationRequest& request);

    Index first_class;
    Index class_count;
    std::unique_ptr<LossOracle> oracle;
    std::unique_ptr<Minimizer> minimizer = {};
    IterationSummary summary = {};
    Certificate certificate = {};
    bool is_finished = false;
    double counted_rows = 0;  // of its oracle's work, already added to the whole problem's
  };
  void for_each_group(const std::function<void(Group&)>& visit);
  void copy_group(const Group& group, const Vector& values, Vector& whole) const;

  LossOracle& oracle_;
  const ParameterLayout& layout_;
  Grouping grouping_;
  std::vector<Group> groups_;
  double tol_ = 0;  // of the last iteration
  mutable Vector x_;
  mutable bool is_x_current_ = true;
};

}  // namespace fastsgd
