#pragma once

#include "data/packed_columns.hpp"
#include "model/glm_evaluator.hpp"

namespace fastsgd {

// The Hessian H of the smooth part of F on some coordinates, applied through their packed columns, and the
// product H d for a step d that starts at zero. Coordinates are numbered by their order in `indices`.
//
// The intercept is eliminated, which centers the columns: coordinate descent converges slowly otherwise. A
// row's Hessian in its linear predictors is diag(row_diagonal) - rank_one rank_one'. Only softmax has the
// rank-one term.
class ColumnQuadratic {
 public:
  // `evaluation` is on all rows. `indices` index the parameter vector, and exclude the intercept.
  ColumnQuadratic(GlmEvaluator& model, const Evaluation& evaluation, double curvature_floor,
                  const PackedColumns& columns, std::span<const Index> indices);

  const Array& diagonal() const { return diagonal_; }
  // An off-diagonal entry, for a model with one output.
  double compute_entry(Index c, Index other) const;
  // (H d)_c
  double compute_product(Index c) const;
  Array compute_products(std::span<const Index> list) const;
  void update_coordinate(Index c, double change);
  // Sets a direction v that is zero outside `list`, and returns v'Hv. take_step() then moves along it.
  double set_direction(std::span<const Index> list, const Array& v);
  void take_step(double step);
  // Replaces H d by the true change in the gradient, and H by the Hessian at the current point.
  void relinearize();
  // Optimal given the other coordinates. compute_product() includes it.
  const Vector& intercept_step() const { return intercept_step_; }

 private:
  struct Coordinate {
    PackedColumns::Column column;
    Index output;
    double ridge;
  };

  void evaluate_loss();
  void compute_diagonal();
  double complete_product(Index c, double product) const;
  void compute_direction_predictors(std::span<const Index> list, const Array& v);
  ColMajorMatrix invert_intercept_hessian() const;
  template <class Visit>
  void for_each_piece(std::span<const Index> list, Index band, Visit&& visit) const;
  template <class Work>
  void for_each_band(std::span<const Index> list, Work&& work) const;

  GlmEvaluator& model_;
  const Evaluation& evaluation_;
  double curvature_floor_;
  const PackedColumns& packed_;
  Executor& executor_;
  Index rows_;
  Index outputs_;
  bool is_multinomial_;
  Eigen::ArrayXXd row_diagonal_;
  Eigen::ArrayXXd rank_one_;
  std::vector<Coordinate> coordinates_;
  Eigen::ArrayXXd initial_derivatives_;
  ColMajorMatrix inverse_intercept_hessian_;  // of the intercepts' Hessian
  Array diagonal_;
  ColMajorMatrix intercept_coupling_;  // each coordinate's entries of the Hessian in the intercepts' rows
  ColMajorMatrix means_;               // minus the intercepts' change for a unit change of each coordinate

  Eigen::ArrayXXd row_products_;       // row_diagonal * predictor_changes
  Eigen::ArrayXXd predictor_changes_;  // excluding the intercept's
  Array rank_one_products_;            // rank_one . predictor_changes
  Array step_;
  Vector intercept_step_;
  Vector applied_intercept_step_;  // the part of it that row_products_ includes
  struct {
    Eigen::ArrayXXd predictors;
    Array coordinates;
    Vector intercept;
  } direction_;
};

}  // namespace fastsgd
