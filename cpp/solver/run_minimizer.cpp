#include "solver/run_minimizer.hpp"

#include <cstdio>

#include "solver/best_points.hpp"

namespace fastsgd {
namespace {

class Stopwatch {
 public:
  explicit Stopwatch(double elapsed) : elapsed_(elapsed) {}
  double seconds() const { return elapsed_ + std::chrono::duration<double>(Clock::now() - start_).count(); }
  template <class Work>
  double run_untimed(Work&& work) {
    const auto paused = Clock::now();
    const double result = work();
    start_ += Clock::now() - paused;
    return result;
  }

 private:
  using Clock = std::chrono::steady_clock;
  double elapsed_;
  Clock::time_point start_ = Clock::now();
};

std::string format_significant(double value, int digits = 3) {
  char text[32];
  std::snprintf(text, sizeof text, "%.*g", digits, value);
  return text;
}

using enum TerminationType;

struct StopReason {
  TerminationType type;
  std::string message;
  bool is_expected;
};

StopReason make_timeout_stop(const SolverOptions& options) {
  return {max_time,
          "Stopped at max_time=" + format_significant(options.max_time) + " seconds before converging.",
          !options.tol};
}

std::optional<StopReason> check_limits(const SolverOptions& options, const IterationSummary& iteration,
                                       const SolverSummary& solver_summary, double seconds) {
  if (!options.tol && iteration.at_round_off) return StopReason{round_off, "Reached round-off.", true};
  if (!iteration.failure.empty()) return StopReason{failed, iteration.failure, false};
  if (!iteration.finished.empty()) return StopReason{early_stopping, iteration.finished, true};
  if (const bool is_epoch_limit = solver_summary.epochs >= options.max_epochs;
      is_epoch_limit || solver_summary.iterations >= options.max_iterations) {
    const std::string limit = is_epoch_limit ? "max_epochs=" + format_significant(options.max_epochs, 9)
                                             : "max_iter=" + format_significant(options.max_iterations, 9);
    if (!options.tol) return StopReason{max_epochs, "Reached " + limit + ".", true};
    return StopReason{max_epochs, "Stopped at " + limit + " before converging. Increase that limit or tol.",
                      false};
  }
  if (seconds >= options.max_time) return make_timeout_stop(options);
  return std::nullopt;
}

std::optional<StopReason> get_termination(const Certificate& certificate, double tol) {
  // The Python layer knows the names of the columns, and completes this message.
  if (certificate.has_no_minimum()) return StopReason{no_minimum, "The objective has no minimum.", false};
  if (!certificate.converged) return std::nullopt;
  if (std::isinf(certificate.gap))
    return StopReason{
        converged, "Converged: the gradient and its noise have decreased to tol times the initial gradient.",
        true};
  return StopReason{converged,
                    "Converged: relative gap " + format_significant(certificate.relative_gap, 2) +
                        " <= tol=" + format_significant(tol) + ".",
                    true};
}

constexpr double kProgressIntervalSeconds = 0.1;
// After max_time, a step has this long to finish before it is interrupted.
constexpr double kGraceSeconds = 0.1;
constexpr int kMaxTighteningCount = 2;
const StopReason kInterceptRounding{
    failed,
    "Rounding the intercept to double precision leaves a gap above tol. Subtract a typical value from y, or "
    "from the columns of X that are far from zero, or increase tol.",
    false};
const StopReason kDiverged{
    diverged, "Diverged: the step is too large for this data. Use 'auto', or a smaller step.", false};

class MinimizerRun {
 public:
  MinimizerRun(MonitoredObjective& objective, Minimizer& minimizer, const SolverOptions& options,
               Executor& executor)
      : objective_(objective),
        minimizer_(minimizer),
        options_(options),
        executor_(executor),
        clock_(options.seconds_spent) {
    if (minimizer.is_nonmonotone() || options.validation) best_.emplace(minimizer.point());
  }
  ~MinimizerRun() { executor_.set_timeout(kInfinity); }

  StopReason run_until_stop() {
    try {
      for (;;) {
        start_timeout();
        executor_.check_cancellation();
        if (const std::optional<StopReason> stop = run_iteration()) return *stop;
      }
    } catch (const Timeout&) {
      summary_.certificate = {};
      iteration_.objective = kNaN;
      return make_timeout_stop(options_);
    }
  }

  std::optional<StopReason> run_iteration() {
    const double rows = static_cast<double>(objective_.get_epoch_row_count()),
                 epochs_before = summary_.epochs;
    iteration_ = minimizer_.run_iteration({minimizer_tol_, options_.max_epochs * rows - rows_drawn_});
    rows_drawn_ += iteration_.rows_drawn;
    summary_.epochs = rows_drawn_ / rows;
    if (iteration_.batch_size == 1 || iteration_.batch_size == rows)
      summary_.iterations += iteration_.rows_drawn / rows;
    summary_.certificate = {};
    is_validated_ = false;
    if (options_.validation) {
      if (!minimizer_.is_nonmonotone() || std::floor(summary_.epochs) > std::floor(epochs_before)) validate();
    } else if (best_ && !std::isnan(iteration_.epoch_score)) {
      best_->update(iteration_.epoch_score, minimizer_.point());
    }

    const bool is_monitored = options_.monitor && (history_.keeps_next_record() || options_.callback);
    executor_.set_timeout(kInfinity);
    const Record latest = make_record(
        is_monitored ? clock_.run_untimed([&] { return objective_.compute_value(minimizer_.point()); })
                     : iteration_.objective);
    history_.add(latest);
    const double seconds = latest.seconds;
    if (options_.progress_callback && seconds >= next_progress_seconds_) {
      next_progress_seconds_ = seconds + kProgressIntervalSeconds;
      options_.progress_callback(latest);
    }

    if (iteration_.diverged) return kDiverged;
    if (options_.validation && best_->updates_since_best() >= options_.max_stalled_epochs &&
        summary_.epochs - best_epoch_ > options_.max_stalled_epochs - 1) {
      return StopReason{early_stopping, "Stopped early: the validation loss no longer decreases.", true};
    }
    std::optional<StopReason> stop =
        (is_stopped_by_callback_ = options_.callback && options_.callback(minimizer_.point(), latest))
            ? StopReason{callback, "Stopped by the callback.", true}
            : check_limits(options_, iteration_, summary_, seconds);
    const bool skips_final_certificate = stop && (stop->is_expected || seconds >= options_.max_time);
    if (options_.tol && (iteration_.requests_certificate || (stop && !skips_final_certificate))) {
      start_timeout();
      if (const auto termination = certify(stop.has_value())) stop = termination;
    }
    return stop;
  }

  SolverSummary finish(StopReason stop) {
    executor_.set_timeout(kInfinity);
    Certificate& certificate = summary_.certificate;
    summary_.x = minimizer_.point();
    if (iteration_.diverged || std::isnan(certificate.objective))
      certificate = {objective_.compute_value(summary_.x)};
    summary_.history = history_.finish([&] {
      if (options_.validation && !is_validated_) validate();
      return make_record(options_.monitor || std::isnan(iteration_.objective) ? certificate.objective
                                                                              : iteration_.objective);
    }());
    if (options_.validation && (best_->best().size() == 0 || best_->best() != summary_.x)) {
      summary_.x = best_->best().size() > 0 ? best_->best() : best_->start();
      if (certificate.converged) stop.message = "Reached the minimum.";
      stop.message += " The iterate with the lowest validation loss is returned.";
      certificate = {objective_.compute_value(summary_.x)};
    } else if (minimizer_.is_nonmonotone() && !certificate.converged && !is_stopped_by_callback_ &&
               !options_.validation) {
      if (stop.is_expected && minimizer_.has_diverged(certificate.objective)) stop = kDiverged;
      if (!stop.is_expected) select_best_point(best_->candidates());
    } else if (!certificate.converged && !is_stopped_by_callback_ && !options_.validation) {
      select_best_point(minimizer_.get_fallback_points());
    }
    if (options_.returned_point) {
      certificate = certificate.converged
                        ? std::move(returned_certificate_)
                        : options_.returned_point->certify(summary_.x, std::move(certificate), 0);
    }
    if (const double lower_bound = certificate.objective - certificate.gap;
        !stop.is_expected && options_.tol && lower_bound > 1e-3 * certificate.objective) {
      stop.message += " The relative gap is at most " + format_significant(certificate.gap / lower_bound, 2) +
                      ", and tol=" + format_significant(*options_.tol) + ".";
    }
    summary_.timed_out = clock_.seconds() >= options_.max_time;
    summary_.solver = minimizer_.name();
    summary_.message = stop.message;
    summary_.termination = is_stopped_by_callback_ ? callback : stop.type;
    summary_.is_expected = stop.is_expected;
    return std::move(summary_);
  }

 private:
  void start_timeout() {
    executor_.set_timeout(std::max(0.0, options_.max_time - clock_.seconds()) + kGraceSeconds);
  }

  // The returned point can be further from the minimum than the minimizer's. Then the minimizer's tolerance
  // is reduced.
  std::optional<StopReason> certify(bool is_final) {
    const double tol = *options_.tol;
    Certificate& certificate = summary_.certificate = minimizer_.certify(minimizer_tol_, is_final);
    if (!certificate.converged || !options_.returned_point) return get_termination(certificate, tol);
    returned_certificate_ = options_.returned_point->certify(minimizer_.point(), certificate, tol);
    if (returned_certificate_.converged) return get_termination(returned_certificate_, tol);
    certificate.converged = false;
    if (++tightening_count_ > kMaxTighteningCount) return kInterceptRounding;
    minimizer_tol_ *= std::clamp(0.3 * tol / returned_certificate_.relative_gap, 1e-3, 0.1);
    return std::nullopt;
  }

  Record make_record(double value) const {
    return {
        summary_.epochs,
        (objective_.work_counter().get_row_count() - initial_row_count_) / objective_.get_epoch_row_count(),
        clock_.seconds(),
        value + (options_.returned_point ? options_.returned_point->constant : 0),
        iteration_.batch_size,
        iteration_.step_size,
        iteration_.gradient_norm,
        iteration_.noise,
        validation_loss_};
  }

  void validate() {
    validation_loss_ = options_.validation(minimizer_.point());
    best_->update(validation_loss_, minimizer_.point());
    if (best_->updates_since_best() == 0) best_epoch_ = summary_.epochs;
    is_validated_ = true;
  }

  void select_best_point(const std::vector<Vector>& candidates) {
    Certificate& certificate = summary_.certificate;
    for (const Vector& candidate : candidates) {
      const double value = candidate.size() > 0 ? objective_.compute_value(candidate) : kNaN;
      if (!std::isfinite(value) || certificate.objective <= value) continue;
      summary_.x = candidate;
      if (std::isfinite(certificate.gap))
        certificate.gap = std::max(0.0, certificate.gap - (certificate.objective - value));
      certificate.objective = value;
    }
  }

  MonitoredObjective& objective_;
  Minimizer& minimizer_;
  const SolverOptions& options_;
  Executor& executor_;
  Stopwatch clock_;
  double minimizer_tol_ = options_.tol.value_or(0);
  int tightening_count_ = 0;
  Certificate returned_certificate_;
  History history_;
  std::optional<BestPoints> best_;
  IterationSummary iteration_;
  SolverSummary summary_;
  double initial_row_count_ = objective_.work_counter().get_row_count();
  double rows_drawn_ = 0;
  double next_progress_seconds_ = 0;
  double validation_loss_ = kNaN;
  double best_epoch_ = 0;  // on validation data
  bool is_validated_ = false;
  bool is_stopped_by_callback_ = false;
};

}  // namespace

SolverSummary run_minimizer(MonitoredObjective& objective, Minimizer& minimizer, const SolverOptions& options,
                            Executor& executor) {
  MinimizerRun run(objective, minimizer, options, executor);
  return run.finish(run.run_until_stop());
}

}  // namespace fastsgd
