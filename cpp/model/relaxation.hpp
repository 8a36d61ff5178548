#pragma once

#include "model/loss_oracle.hpp"
#include "model/relaxed_outliers.hpp"

namespace fastsgd {

// The counts of rows whose losses eventually increase and decrease along a direction.
struct RecessionTest {
  bool passes() const { return increasing_count == 0 && decreasing_count > 0; }
  double increasing_count;
  double decreasing_count;
};

// The relaxation of one independent problem by RelaxedOutliers, on local or partitioned rows.
class Relaxation {
 public:
  virtual ~Relaxation() = default;
  // Valid until an update that changes a row.
  virtual LossOracle& get_relaxed_oracle() = 0;
  // See RelaxedOutliers.
  virtual RelaxedOutliers::Update update(const Vector& x, double allowed_gap, bool is_stalled) = 0;
  virtual double compute_scaled_loss(const Vector& x) = 0;
  // On the true problem.
  virtual RecessionTest test_recession(const Vector& direction) = 0;
  // A sentence that tells the user about the outliers.
  virtual std::string describe_outliers() const = 0;
};

}  // namespace fastsgd
