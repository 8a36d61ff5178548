#include "solver/composite/one_vs_rest.hpp"

namespace fastsgd {

OneVsRest::OneVsRest(LossOracle& oracle, Vector start, const Grouping& grouping,
                     const MinimizerFactory& make_minimizer)
    : oracle_(oracle), layout_(oracle.problem().layout()), grouping_(grouping), x_(std::move(start)) {
  for (Index index = 0; index < grouping.group_count; ++index) {
    const Index first = layout_.output_count * index / grouping.group_count,
                count = layout_.output_count * (index + 1) / grouping.group_count - first;
    groups_.push_back({first, count, oracle.select_outputs(first, count, grouping.is_concurrent)});
  }
  for_each_group([&](Group& group) {
    Vector group_start(group.class_count * (layout_.feature_count + 1));
    group.oracle->problem().layout().as_matrix(group_start) =
        layout_.as_matrix(x_).middleCols(group.first_class, group.class_count);
    group.minimizer = make_minimizer(*group.oracle, std::move(group_start));
  });
}

void OneVsRest::for_each_group(const std::function<void(Group&)>& visit) {
  if (grouping_.is_concurrent)
    return oracle_.executor().run_jobs(std::ssize(groups_), [&](Index index) { visit(groups_[index]); });
  std::ranges::for_each(groups_, visit);
}

void OneVsRest::copy_group(const Group& group, const Vector& values, Vector& whole) const {
  layout_.as_matrix(whole).middleCols(group.first_class, group.class_count) =
      group.oracle->problem().layout().as_matrix(values);
}

const Vector& OneVsRest::point() const {
  if (is_x_current_) return x_;
  for (const Group& group : groups_) copy_group(group, group.minimizer->point(), x_);
  is_x_current_ = true;
  return x_;
}

// The classes are independent, so each takes its own best point. They share the passes that compare them.
std::vector<Vector> OneVsRest::get_fallback_points() const {
  std::vector<Vector> candidates;
  for (const Group& group : groups_) {
    if (group.certificate.converged) continue;
    for (size_t index = 0; const Vector& group_point : group.minimizer->get_fallback_points()) {
      if (index == candidates.size()) candidates.push_back(point());
      copy_group(group, group_point, candidates[index++]);
    }
  }
  if (candidates.empty()) return {};
  Vector best = point();
  Array best_values = oracle_.compute_values(best);
  for (const Vector& candidate : candidates) {
    const Array values = oracle_.compute_values(candidate);
    for (Index k = 0; k < layout_.output_count; ++k) {
      if (!std::isfinite(values[k]) || best_values[k] <= values[k]) continue;
      best_values[k] = values[k];
      layout_.as_matrix(best).col(k) = layout_.as_matrix(candidate).col(k);
    }
  }
  return {best};
}

void OneVsRest::Group::run_iteration(const IterationRequest& request) {
  summary.rows_drawn = 0;
  if (is_finished) return;
  oracle->executor().check_cancellation();
  const double tol = request.tol;
  summary = minimizer->run_iteration(request);
  const bool has_failed = !summary.failure.empty();
  certificate = tol > 0 && (summary.requests_certificate || has_failed) ? minimizer->certify(tol, has_failed)
                                                                        : Certificate{};
  if (certificate.converged) summary.failure.clear();
  is_finished = has_failed || certificate.converged || certificate.has_no_minimum() ||
                (tol == 0 && summary.at_round_off);
}

IterationSummary OneVsRest::run_iteration(const IterationRequest& request) {
  for (Group& group : groups_) {
    if (request.tol < tol_ && group.certificate.converged) group.is_finished = false;
  }
  tol_ = request.tol;
  is_x_current_ = false;
  for_each_group([&](Group& group) { group.run_iteration(request); });

  IterationSummary total;
  total.objective = total.step_size = total.gradient_norm = total.noise = 0;
  total.at_round_off = true;
  total.requests_certificate = std::ranges::all_of(groups_, &Group::is_finished);
  for (Group& group : groups_) {
    const IterationSummary& summary = group.summary;
    const double class_fraction = static_cast<double>(group.class_count) / layout_.output_count;
    const double row_count = group.oracle->work_counter().get_row_count();
    oracle_.work_counter().add_rows(class_fraction *
                                    (row_count - std::exchange(group.counted_rows, row_count)));
    total.rows_drawn += class_fraction * summary.rows_drawn;
    total.objective += summary.objective;
    total.batch_size = std::max(total.batch_size, summary.batch_size);
    total.step_size += class_fraction * summary.step_size;
    total.gradient_norm = std::hypot(total.gradient_norm, summary.gradient_norm);
    total.noise = std::hypot(total.noise, summary.noise);
    total.at_round_off &= summary.at_round_off;
    if (total.requests_certificate && total.failure.empty()) total.failure = summary.failure;
  }
  return total;
}

bool OneVsRest::rescale_penalty_state(double ratio) {
  std::atomic<bool> can_continue = true;
  is_x_current_ = false;
  for_each_group([&](Group& group) {
    group.is_finished = false;
    group.certificate = {};
    group.oracle->problem().rescale_penalty(ratio);
    if (!group.minimizer->rescale_penalty_state(ratio)) can_continue = false;
  });
  return can_continue;
}

Certificate OneVsRest::certify(double tol, bool is_final_iteration) {
  for_each_group([&](Group& group) {
    if (!group.is_finished) group.certificate = group.minimizer->certify(tol, is_final_iteration);
  });
  Certificate total{.objective = 0, .gap = 0, .converged = true, .relative_gap = 0};
  total.values = Array::Zero(layout_.problem_count);
  total.gaps = Array::Constant(layout_.problem_count, kInfinity);
  for (const Group& group : groups_) {
    const Certificate& certificate = group.certificate;
    total.objective += certificate.objective;
    total.gap += certificate.gap;
    total.converged &= certificate.converged;
    total.relative_gap = std::max(total.relative_gap, certificate.relative_gap);
    if (certificate.values.size() > 0) {
      total.values.segment(group.first_class, group.class_count) = certificate.values;
      total.gaps.segment(group.first_class, group.class_count) = certificate.gaps;
    }
    if (!certificate.has_no_minimum()) continue;
    if (!total.has_no_minimum()) total.recession_direction.setZero(x_.size());
    copy_group(group, certificate.recession_direction, total.recession_direction);
  }
  return total;
}

}  // namespace fastsgd
