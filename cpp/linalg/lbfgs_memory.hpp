#pragma once

#include <deque>

#include "base/types.hpp"

namespace fastsgd {

// The latest pairs of steps s and gradient changes y, applied by the two-loop recursion (Nocedal 1980).
class LbfgsMemory {
 public:
  explicit LbfgsMemory(size_t capacity) : capacity_(capacity) {}

  bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  // The caller has checked that s . y > 0.
  void add(Vector s, Vector y) {
    const double curvature = s.dot(y);
    pairs_.push_back({std::move(s), std::move(y), curvature});
    if (pairs_.size() > capacity_) pairs_.pop_front();
  }

  // Maps every stored vector to another coordinate system.
  template <class CoordinateMap>
  void change_coordinates(CoordinateMap&& map) {
    add_to_hessian([&](Vector& s, Vector& y) {
      s = map(s);
      y = map(y);
    });
  }

  // Accounts for a change D in the Hessian: add(s, y) must add D s to y.
  template <class Add>
  void add_to_hessian(Add&& add) {
    for (Pair& pair : pairs_) {
      add(pair.s, pair.y);
      pair.curvature = pair.s.dot(pair.y);
    }
    std::erase_if(pairs_, [](const Pair& pair) { return !(pair.curvature > 0); });
  }

  // The approximate inverse Hessian times v. apply_initial(v) applies the initial approximation.
  template <class ApplyInitial>
  Vector apply(Vector v, ApplyInitial&& apply_initial) const {
    std::vector<double> weights(pairs_.size());
    for (size_t i = pairs_.size(); i-- > 0;) {
      weights[i] = pairs_[i].s.dot(v) / pairs_[i].curvature;
      v -= weights[i] * pairs_[i].y;
    }
    v = apply_initial(v);
    for (size_t i = 0; i < pairs_.size(); ++i)
      v += (weights[i] - pairs_[i].y.dot(v) / pairs_[i].curvature) * pairs_[i].s;
    return v;
  }

 private:
  struct Pair {
    Vector s;
    Vector y;
    double curvature;
  };
  size_t capacity_;
  std::deque<Pair> pairs_;
};

}  // namespace fastsgd
