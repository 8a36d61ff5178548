#pragma once

#include "model/callback_objective.hpp"
#include "model/loss_oracle.hpp"
#include "selection/solver_plan.hpp"
#include "solver/minimizer.hpp"

namespace fastsgd {

// What solver="auto" runs. A warm start is already near the minimum.
std::unique_ptr<Minimizer> make_auto_minimizer(LossOracle& oracle, Vector start, bool is_warm,
                                               std::uint64_t seed, std::optional<Route> forced_route = {});

std::unique_ptr<Minimizer> make_auto_minimizer(CallbackObjective& objective, const Vector& start,
                                               std::uint64_t seed);

}  // namespace fastsgd
