#include "selection/path_solver.hpp"
#include "certificate/convergence_criterion.hpp"
#include "selection/minimizer_factory.hpp"

namespace fastsgd {

SolverSummary PathSolver::solve(std::optional<Vector> start, SolverOptions options, std::uint64_t seed,
                                std::optional<Route> forced_route) {
  const bool is_warm = start.has_value();
  // A second run is needed where a clipped target proves not to be an outlier.
  for (std::unique_ptr<Minimizer> minimizer = std::move(minimizer_);; minimizer.reset()) {
    if (!minimizer)
      minimizer = make_auto_minimizer(oracle_, start ? std::move(*start) : oracle_.get_null_point(), is_warm,
                                      seed, forced_route);
    ConvergenceCriterion criterion(oracle_);
    options.returned_point.emplace(ReturnedPoint{
        oracle_.problem().transform(), [&](const Vector& x) { return oracle_.compute_values(x); },
        [&](const Array& values, const Array& gaps, double tol) {
          return criterion.make_certificate(values, gaps, tol);
        },
        oracle_.get_loss_smoothness(), oracle_.problem().loss().traits().is_nonsmooth,
        targets_ ? targets_->constant() : 0, targets_ ? targets_->gap_factor() : 1});
    SolverSummary summary = run_minimizer(oracle_, *minimizer, options, oracle_.executor());
    if (!targets_ || targets_->verify_clipping(*oracle_.get_local_evaluator(), summary.x)) {
      if (summary.certificate.converged) minimizer_ = std::move(minimizer);
      return summary;
    }
    if (summary.termination == TerminationType::callback || summary.timed_out) {
      summary.certificate = {oracle_.compute_values(summary.x).sum()};
      return summary;
    }
    options.seconds_spent = summary.history.back().seconds;
    start = std::move(summary.x);
  }
}

void PathSolver::rescale_penalty(double ratio) {
  oracle_.problem().rescale_penalty(ratio);
  if (minimizer_ && !minimizer_->rescale_penalty_state(ratio)) minimizer_.reset();
}

}  // namespace fastsgd
