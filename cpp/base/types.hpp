// Types, constants and standard headers that every layer uses.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace fastsgd {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Array = Eigen::ArrayXd;
using ColMajorMatrix = Eigen::MatrixXd;
// One row for each feature and one column for each output, so that a feature's outputs are adjacent.
using RowMajorMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

constexpr Index round_up(Index count, Index multiple) { return (count + multiple - 1) / multiple * multiple; }

}  // namespace fastsgd
