// The linear system behind the duality gap of a Newton step: see certificate/newton_gap.hpp.
#pragma once

#include "base/types.hpp"

namespace fastsgd {

// The effect of one step on the rows' dual variables. Each field but `gap_overestimation` is a sum over rows.
struct DualCorrection {
  Vector product;                 // (X'WX + R) step
  Array gaps;                     // of each independent problem
  double infeasible_count = 0;    // of the rows whose change is too large for their bound
  double gap_overestimation = 1;  // the maximum ratio of a row's gap to its term of step'X'WX step / 2
};

// The linear system for one choice of W, on local or remote rows.
class DualSystem {
 public:
  virtual ~DualSystem() = default;
  // Approximately.
  virtual Vector solve(const Vector& gradient) = 0;
  virtual DualCorrection apply(const Vector& step) = 0;
  // Sets W to 0 for the rows that the last step made infeasible, or nearly so. Returns false if it cannot.
  virtual bool exclude_infeasible_rows() { return false; }
  // Whether the matrix is regular, or singular only where the rows and the gradient are, to round-off.
  virtual bool is_solution_reliable(const Vector& gradient) = 0;
  // Whether the rows that W covers are known to span every direction.
  virtual bool spans_all_directions() const { return false; }
};

}  // namespace fastsgd
