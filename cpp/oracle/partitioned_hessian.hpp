#pragma once

#include "linalg/cholesky.hpp"
#include "oracle/partitioned_oracle.hpp"

namespace fastsgd {

// Factors the Hessian that came with an evaluation, or inverts its diagonal.
class PartitionedHessian final : public HessianFactorization {
 public:
  explicit PartitionedHessian(PartitionedOracle& oracle) : oracle_(oracle) {}

  HessianStructure structure() const override { return oracle_.choose_hessian_structure(0); }
  // The partitions choose their own samples, which are as good as all the rows.
  HessianCosts get_costs() const override { return {oracle_.problem().layout().feature_count + 1, 0, 0}; }
  void rebuild(const Evaluation& evaluation, const HessianOptions& options) override;
  Vector solve(const Vector& gradient) override;
  bool is_singular() const override { return is_singular_; }
  bool has_null_space() const override { return is_singular_; }
  bool has_null_space_component(const Vector& gradient) const override;
  double estimate_smallest_eigenvalue() const override {
    return factor_ ? factor_->estimate_smallest_eigenvalue() : 1;
  }
  double estimate_gap_overestimation() const override { return snapshot_->gap_overestimation; }

  // Keeps only the coordinates whose `mask` is 1.
  void factor(const Evaluation& evaluation, const Array& mask);

 private:
  PartitionedOracle& oracle_;
  std::shared_ptr<const HessianSnapshot> snapshot_;
  Array mask_;
  std::optional<Cholesky> factor_;
  Array inverse_diagonal_;  // where there is no factor
  bool is_singular_ = false;
  double round_off_ = 0;  // of a squared gradient, once the diagonal is scaled to 1
};

// On the Hessian of `evaluation`.
std::unique_ptr<DualSystem> make_partitioned_dual_system(PartitionedOracle& oracle,
                                                         const Evaluation& evaluation);

}  // namespace fastsgd
