#include "oracle/partitioned_oracle.hpp"
#include <numeric>
#include "certificate/recession.hpp"
#include "oracle/partitioned_hessian.hpp"

namespace fastsgd {
namespace {

using Kind = PartitionRequest::Kind;

constexpr Index kMaxSentMatrixSize = 1500;  // the side of a Hessian; 18 MB from each partition
constexpr Index kMaxSentOutputCount = 32;

RecessionTest request_recession_test(PartitionedOracle& oracle, const Vector& direction) {
  const Vector counts = oracle.send_request({.kind = Kind::recession, .direction = direction});
  return {counts[0], counts[1]};
}

// Each trial is a round. The oracle keeps the last one, so accepting it takes no further round.
class PartitionedLine final : public Line {
 public:
  PartitionedLine(PartitionedOracle& oracle, const Vector& x, const Vector& direction, const Evaluation& to)
      : oracle_(oracle),
        x_(x),
        direction_(direction),
        batch_(to.batch),
        curvature_floor_(to.hessian->curvature_floor) {}

  void evaluate(std::span<LinePoint> points) override {
    for (LinePoint& point : points) {
      const Vector x = x_ + point.step * direction_;
      Evaluation trial;
      oracle_.evaluate(x, batch_, curvature_floor_, trial);
      point.value = trial.value - oracle_.problem().penalty().proximal().evaluate(x).sum();
      point.derivative = trial.gradient.dot(direction_);
    }
  }

 private:
  PartitionedOracle& oracle_;
  const Vector& x_;
  const Vector& direction_;
  Batch batch_;
  double curvature_floor_;
};

// Each request carries all the updates so far, so that the partitions need no state.
class PartitionedRelaxation final : public Relaxation {
 public:
  PartitionedRelaxation(PartitionedOracle& oracle, PartitionedRows rows)
      : oracle_(oracle), rows_(std::move(rows)) {
    rows_.send_request = [this](PartitionRequest request) {
      request.relaxation_updates = updates_;
      return oracle_.send_request(std::move(request));
    };
  }

  LossOracle& get_relaxed_oracle() override {
    return relaxed_ ? *relaxed_ : relaxed_.emplace(oracle_.problem().clone(), rows_, oracle_.executor());
  }
  RelaxedOutliers::Update update(const Vector& x, double allowed_gap, bool is_stalled) override {
    updates_.push_back({x, allowed_gap, is_stalled});
    const Vector counts = rows_.send_request({Kind::relaxation_update});
    if (counts[0] > 0) relaxed_.reset();
    return {counts[0], counts[1]};
  }
  double compute_scaled_loss(const Vector& x) override {
    return rows_.send_request({Kind::scaled_loss, x})[0];
  }
  RecessionTest test_recession(const Vector& direction) override {
    return request_recession_test(oracle_, direction);
  }
  std::string describe_outliers() const override {
    return "X has entries far beyond the typical magnitude of their columns. If they are codes for missing "
           "values, replace them.";
  }

 private:
  PartitionedOracle& oracle_;
  PartitionedRows rows_;
  std::vector<PartitionRequest::RelaxationUpdate> updates_;
  std::optional<PartitionedOracle> relaxed_;
};

void copy_evaluation(const Evaluation& from, Evaluation& to) {
  to.batch = from.batch;
  to.value = from.value;
  to.values = from.values;
  to.gradient = from.gradient;
  to.hessian = from.hessian;
}

}  // namespace

Vector PartitionedOracle::send_request(PartitionRequest request) {
  executor_.check_cancellation();
  work_.add_rows(rows_.row_count);
  return rows_.send_request(std::move(request));
}

CostModel PartitionedOracle::get_costs() const {
  const ParameterLayout& layout = problem_.layout();
  return {.row_count = rows_.row_count,
          .effective_row_count = 1.0 * rows_.row_count,
          .cycles_per_row = 1.0 * layout.dimension(),
          .entries_per_row = 1.0 * layout.feature_count,
          .is_sparse = false,
          .is_latency_bound = true,
          .max_matrix_size = layout.output_count <= kMaxSentOutputCount ? kMaxSentMatrixSize : 0};
}

HessianStructure PartitionedOracle::choose_hessian_structure(double) const {
  const bool has_matrix = problem_.layout().dimension() <= get_costs().max_matrix_size;
  return {has_matrix, has_matrix && problem_.layout().is_multinomial()};
}

std::optional<std::vector<Index>> get_hessian_features(PartitionedOracle& oracle) {
  if (!oracle.choose_hessian_structure(0).has_all_features) return std::nullopt;
  std::vector<Index> features(oracle.problem().layout().feature_count);
  std::iota(features.begin(), features.end(), 0);
  return features;
}

Evaluation request_evaluation(PartitionedOracle& oracle, const Vector& x, double curvature_floor,
                              std::vector<Vector> infeasible_steps) {
  const Vector response = oracle.send_request(
      {Kind::hessian, x, {}, curvature_floor, get_hessian_features(oracle), std::move(infeasible_steps)});
  const Index size = x.size(), outputs = oracle.problem().layout().output_count,
              column_count = (response.size() - 2) / size - 1;
  ColMajorMatrix matrix = ColMajorMatrix::Map(&response[2 + size], size, column_count);
  if (column_count > 1 && outputs > 1) {
    std::vector<Index> order(size);
    for (Index index = 0; index < size; ++index)
      order[index] = index % outputs * (size / outputs) + index / outputs;
    matrix = matrix(std::span(order), std::span(order)).eval();
  }
  Evaluation evaluation;
  evaluation.batch = Batch::all(oracle.get_costs().row_count);
  evaluation.value = response.allFinite() ? response[0] : kInfinity;
  evaluation.values = Array::Constant(1, evaluation.value);
  evaluation.gradient = response.segment(1, size);
  evaluation.hessian = std::make_shared<HessianSnapshot>(
      x, curvature_floor, std::max(1.0, response[1 + size]), std::move(matrix));
  return evaluation;
}

void PartitionedOracle::evaluate(const Vector& x, const Batch&, double curvature_floor, Evaluation& out) {
  if (!latest_.hessian || latest_.hessian->x != x || latest_.hessian->curvature_floor != curvature_floor)
    latest_ = request_evaluation(*this, x, curvature_floor, {});
  copy_evaluation(latest_, out);
  if (metric_.size() > 0) return;
  if (x == get_null_point()) null_values_ = out.values;
  const ColMajorMatrix& matrix = out.hessian->matrix;
  const Vector diagonal = matrix.cols() > 1 ? Vector(matrix.diagonal()) : Vector(matrix);
  const Array largest = problem_.layout().as_matrix(diagonal).rowwise().maxCoeff();
  metric_ = (largest > 1e-290).select(largest.inverse(), 1.0);
}

std::unique_ptr<Line> PartitionedOracle::make_line(const Vector& x, const Evaluation&,
                                                   const Vector& direction, const Evaluation& to) {
  return std::make_unique<PartitionedLine>(*this, x, direction, to);
}

Array PartitionedOracle::compute_values(const Vector& x) {
  if (latest_.hessian && latest_.hessian->x == x) return latest_.values;
  return send_request({Kind::values, x});
}

Vector PartitionedOracle::multiply_hessian(const Evaluation& evaluation, double curvature_floor,
                                           const Vector& v) {
  return send_request({Kind::product, evaluation.hessian->x, v, curvature_floor});
}

std::unique_ptr<HessianFactorization> PartitionedOracle::make_hessian(HessianStructure structure) {
  if (structure.has_schur_complement) return nullptr;
  return std::make_unique<PartitionedHessian>(*this);
}

AssembledHessian PartitionedOracle::assemble_hessian(const Evaluation& evaluation,
                                                     std::span<const Index> features,
                                                     const HessianOptions& options) {
  const ParameterLayout& layout = problem_.layout();
  const HessianSnapshot& snapshot = *evaluation.hessian;
  const Index size = (std::ssize(features) + 1) * layout.output_count;
  // A second request at one point follows a failed step, which has raised the curvature floor.
  const bool is_repeated = std::exchange(last_assembled_, evaluation.hessian) == evaluation.hessian;
  if (snapshot.matrix.cols() == 1 || is_repeated) {
    const Vector response = send_request({Kind::hessian,
                                          snapshot.x,
                                          {},
                                          options.filter.curvature_floor,
                                          std::vector(features.begin(), features.end())});
    return {ColMajorMatrix::Map(&response[2 + layout.dimension()], size, size), 0};
  }
  std::vector<Index> indices;
  for (Index k = 0; k < layout.output_count; ++k) {
    for (const Index j : features) indices.push_back(j * layout.output_count + k);
    indices.push_back(layout.feature_count * layout.output_count + k);
  }
  return {snapshot.matrix(std::span(indices), std::span(indices)), 0};
}

std::unique_ptr<DualSystem> PartitionedOracle::make_dual_system(HessianFactorization&,
                                                                const Evaluation& evaluation, bool) {
  return make_partitioned_dual_system(*this, evaluation);
}

// Once the other coordinates have converged, the Newton step is such a direction. Where every row is
// separated, so is the point. A gap from make_dual_system closes only if there is a minimum.
Vector PartitionedOracle::find_recession_direction(const RecessionSearch& search) {
  const ParameterLayout& layout = problem_.layout();
  for (const Vector& candidate : {search.last_step, search.x}) {
    if (search.has_gap_closed || candidate.size() == 0) continue;
    Vector direction = Vector::Zero(candidate.size()), magnitudes = direction;
    layout.add_scaled(problem_.penalty().is_unpenalized().cast<double>(), candidate, direction);
    layout.add_scaled(metric_.rsqrt(), direction.cwiseAbs(), magnitudes);
    Vector found = sparsify_recession_direction(
        direction, magnitudes, [&](const Vector& v) { return request_recession_test(*this, v); });
    if (found.size() > 0) return found;
  }
  return {};
}

Vector PartitionedOracle::get_null_point() {
  Vector x = Vector::Zero(problem_.layout().dimension());
  x.tail(rows_.null_intercept.size()) = rows_.null_intercept;
  return x;
}

Array PartitionedOracle::estimate_null_objective() {
  if (null_values_.size() == 0) null_values_ = compute_values(get_null_point());
  return null_values_;
}

Array PartitionedOracle::bound_null_objective() { return send_request({Kind::null_objective}); }

double PartitionedOracle::get_loss_smoothness() { return rows_.loss_smoothness; }

std::unique_ptr<LossOracle> PartitionedOracle::select_outputs(Index output, Index, bool) {
  PartitionedRows rows = rows_;
  rows.null_intercept = rows_.null_intercept.segment(output, 1);
  rows.send_request = [send = rows_.send_request, output](PartitionRequest request) {
    request.output = output;
    return send(std::move(request));
  };
  return std::make_unique<PartitionedOracle>(problem_.select_outputs(output, 1), std::move(rows), executor_);
}

std::unique_ptr<Relaxation> PartitionedOracle::make_relaxation() {
  if (send_request({Kind::extreme_outliers})[0] == 0) return nullptr;
  return std::make_unique<PartitionedRelaxation>(*this, rows_);
}

}  // namespace fastsgd
