#include "oracle/partition.hpp"

#include "certificate/dual_correction.hpp"

#include "certificate/recession.hpp"
#include "model/intercept.hpp"

namespace fastsgd {
namespace {

// A Hessian's sample has this many rows for each of its own: over all partitions, and at least in each.
constexpr double kTotalSampleFactor = 300, kMinSampleFactor = 20;

}  // namespace

Partition::Partition(GlmEvaluator& model, const Vector& common_shift, double weight_fraction)
    : original_model_(model),
      model_(&model),
      common_shift_(common_shift),
      shift_difference_(-common_shift),
      weight_fraction_(weight_fraction) {
  const Vector& local_shift = model.data().matrix().shift();
  shift_difference_.head(local_shift.size()) += local_shift;
  model.standardize_metric();
}

void Partition::select_model(const PartitionRequest& request) {
  const auto& updates = request.relaxation_updates;
  if (updates ? model_ != &original_model_ && updates->size() == update_count_ : model_ == &original_model_)
    return;
  point_.resize(0);
  model_ = &original_model_;
  if (!updates) return;
  if (!relaxed_outliers_ || updates->size() < update_count_) {
    relaxed_outliers_.emplace(original_model_, find_outliers(original_model_.data()));
    update_count_ = 0;
  }
  for (; update_count_ < updates->size(); ++update_count_) {
    const auto& [x, allowed_gap, is_stalled] = (*updates)[update_count_];
    last_update_ = relaxed_outliers_->update(to_local(x), allowed_gap, is_stalled);
  }
  model_ = &relaxed_outliers_->get_model();
  model_->standardize_metric();
}

Vector Partition::to_local(Vector x) const {
  x.tail(model_->layout().output_count) += model_->layout()
                                               .as_matrix(x)
                                               .topRows(model_->layout().feature_count)
                                               .transpose()
                                               .lazyProduct(shift_difference_)
                                               .eval();
  return x;
}

void Partition::to_common(Eigen::Ref<Vector> gradient) const {
  const Index outputs = model_->layout().output_count;
  for (Index j = 0; j < shift_difference_.size(); ++j) {
    if (shift_difference_[j] != 0)
      gradient.segment(j * outputs, outputs) += shift_difference_[j] * gradient.tail(outputs);
  }
}

const Evaluation& Partition::evaluate(const Vector& x) {
  if (point_.size() == 0 || point_ != x) {
    point_.resize(0);
    model_->evaluate(to_local(x), Batch::all(model_->rows()), latest_);
    point_ = x;
  }
  return latest_;
}

Vector Partition::compute_gradient(const Vector& x, const Batch& batch) {
  if (!batch.is_full()) {
    point_.resize(0);
    model_->evaluate(to_local(x), batch, latest_);
  }
  const Evaluation& evaluation = batch.is_full() ? evaluate(x) : latest_;
  Vector response(1 + x.size());
  response << evaluation.value, evaluation.gradient;
  to_common(response.tail(x.size()));
  return response;
}

// It omits the cross terms of the shift, which a preconditioner does not need.
Vector Partition::compute_diagonal(const Evaluation& evaluation, double curvature_floor) {
  const Index outputs = model_->layout().output_count;
  const int task_count = model_->data().choose_task_count(evaluation.batch, outputs);
  Vector sums(model_->layout().dimension());
  PartialSums intercept(outputs, task_count);
  std::vector<Array> buffers(task_count, Array(2 * outputs * kBlockRows));
  model_->data().accumulate(
      evaluation.batch, outputs, sums.data(),
      [&](int task_index, Block& block, Index position, const RowIndices& rows, double* g) {
        double* const diagonals = buffers[task_index].data();
        const LossRows inputs =
            model_->gather_loss_rows(task_index, evaluation.batch, rows, evaluation.predictors.at(position),
                                     evaluation.predictors.stride);
        model_->loss().split_hessian(inputs, curvature_floor, diagonals, diagonals + outputs * kBlockRows);
        block.square_entries();
        block.add_rows(diagonals, outputs, g);
        for (Index k = 0; k < outputs; ++k)
          intercept.get_task_sums(task_index)[k] += simd::sum(diagonals + k * kBlockRows, rows.count);
      });
  sums.tail(outputs) = intercept.compute_total();
  model_->layout().as_matrix(sums).topRows(model_->layout().feature_count) +=
      shift_difference_.cwiseAbs2().lazyProduct(intercept.compute_total().matrix().transpose());
  model_->layout().add_scaled(model_->penalty().quadratic().strengths(), Vector::Ones(sums.size()), sums);
  return sums;
}

// Returns use(the sample that the request describes).
template <class Use>
auto Partition::with_sample(const PartitionRequest& request, Use&& use) {
  const double size = (request.features->size() + 1.0) * model_->layout().output_count;
  SampledHessian hessian(*model_, *request.features);
  hessian.draw_samples(evaluate(request.x),
                       {{size * std::max(kTotalSampleFactor * weight_fraction_, kMinSampleFactor)},
                        {request.curvature_floor}});
  SampledHessian::RowExclusion exclusion(hessian);
  for (SampleIndices infeasible_rows; const Vector& step : request.infeasible_steps) {
    correct_sampled_rows(*model_, latest_, hessian, to_local(step), infeasible_rows);
    exclusion.add(infeasible_rows);
  }
  return use(hessian);
}

Vector Partition::compute_hessian(const PartitionRequest& request) {
  const Index dimension = request.x.size(), outputs = model_->layout().output_count;
  const Index block_size = request.features ? std::ssize(*request.features) + 1 : 0,
              size = block_size * outputs;
  Vector response = Vector::Zero(2 + dimension + (request.features ? size * size : dimension));
  response.head(1 + dimension) = compute_gradient(request.x, Batch::all(model_->rows()));
  if (!std::isfinite(latest_.value)) return response;
  if (!request.features) {
    response.tail(dimension) = compute_diagonal(latest_, request.curvature_floor);
    return response;
  }
  Eigen::Map<ColMajorMatrix> hessian(&response[2 + dimension], size, size);
  hessian = with_sample(request, [&](SampledHessian& sample) {
    response[1 + dimension] = sample.estimate_gap_overestimation();
    return sample.assemble();
  });
  // Softmax has curvature added along a shift of all the intercepts, which must not spread to the features.
  Eigen::Map<ColMajorMatrix, 0, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>> intercepts(
      &hessian(block_size - 1, block_size - 1), outputs, outputs, {block_size * size, block_size});
  const double shift_curvature = outputs > 1 ? intercepts.mean() : 0;
  intercepts.array() -= shift_curvature;
  for (int side = 0; side < 2; ++side) {  // to_common, on the columns and on the rows
    for (Index index = 0; index < size; ++index) {
      const Index j = index % block_size;
      if (j + 1 < block_size)
        hessian.col(index) +=
            shift_difference_[(*request.features)[j]] * hessian.col(index - j + block_size - 1);
    }
    hessian.transposeInPlace();
  }
  intercepts.array() += shift_curvature;
  return response;
}

Vector Partition::correct_duals(const PartitionRequest& request) {
  const Evaluation& evaluation = evaluate(request.x);
  const Vector step = to_local(request.direction);
  const DualCorrection correction =
      !request.features ? correct_all_rows(*model_, evaluation, step)
                        : with_sample(request, [&](SampledHessian& sample) {
                            SampleIndices infeasible_rows;
                            return correct_sampled_rows(*model_, evaluation, sample, step, infeasible_rows);
                          });
  Vector response(2 + step.size());
  response << correction.gaps.sum(), correction.infeasible_count, correction.product;
  to_common(response.tail(step.size()));
  return response;
}

Vector Partition::handle_request(const PartitionRequest& request) {
  if (!request.output) return weight_fraction_ * compute_mean_response(request);
  auto& [model, partition] = class_partitions_[*request.output];
  if (!partition) {
    model = select_outputs(original_model_, *request.output, 1, original_model_.data());
    partition = std::make_unique<Partition>(*model, common_shift_, weight_fraction_);
  }
  return weight_fraction_ * partition->compute_mean_response(request);
}

Vector Partition::compute_mean_response(const PartitionRequest& request) {
  select_model(request);
  switch (request.kind) {
    using enum PartitionRequest::Kind;
    case values:
      return evaluate(request.x).values;
    case hessian:
      return compute_hessian(request);
    case product: {
      Vector response = multiply_hessian(*model_, evaluate(request.x), request.curvature_floor,
                                         to_local(request.direction));
      to_common(response);
      return response;
    }
    case dual_correction:
      return correct_duals(request);
    case dominant_rows:
      return Vector::Constant(1, has_dominant_rows(model_->data(), model_->observations().weight));
    case recession: {
      const RecessionTest test = test_recession(*model_, to_local(request.direction));
      return Eigen::Vector2d(test.increasing_count, test.decreasing_count);
    }
    case null_objective:
      return fastsgd::compute_null_objective(*model_, Batch::all(model_->rows()));
    case extreme_outliers:
      return Vector::Constant(1, count_extreme_outliers(find_outliers(model_->data())));
    case relaxation_update:
      return Eigen::Vector2d(last_update_.changed_count, last_update_.added_count);
    case scaled_loss:
      return Vector::Constant(1, relaxed_outliers_.value().compute_scaled_loss(to_local(request.x)));
  }
  throw std::invalid_argument("unknown kind of partition request");
}

}  // namespace fastsgd
