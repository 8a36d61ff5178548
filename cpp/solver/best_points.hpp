#pragma once

#include "base/types.hpp"

namespace fastsgd {

// The points around the best epoch of a nonmonotone minimizer, or the best point on validation data.
class BestPoints {
 public:
  explicit BestPoints(const Vector& start) : start_(start), latest_(start) {}

  void update(double score, const Vector& x) {
    ++since_best_;
    if (score < score_) {
      score_ = score;
      since_best_ = 0;
      before_.swap(latest_);
      after_ = x;
    }
    latest_ = x;
  }
  int updates_since_best() const { return since_best_; }
  const Vector& start() const { return start_; }
  // Empty until update() has received a finite score.
  const Vector& best() const { return after_; }

  // An epoch's score is the value at neither of its endpoints, so all these are candidates.
  std::vector<Vector> candidates() const { return {start_, before_, after_}; }

 private:
  Vector start_;
  Vector latest_;
  Vector before_;
  Vector after_;
  double score_ = kInfinity;
  int since_best_ = 0;
};

}  // namespace fastsgd
