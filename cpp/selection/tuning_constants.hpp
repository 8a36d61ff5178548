// The thresholds of solver selection. The sweep in bench/tuning measures them: it times each route against
// the chosen one on random problems.
#pragma once

#include "base/types.hpp"

namespace fastsgd {

// Dual ascent.
inline constexpr double kMinRowSpacePassesForDualAscent = 8;  // a cheaper row space is faster
inline constexpr double kMaxTinyProblemCycles =
    2e6;  // of d^2 (n + d) K; a tiny problem is solved to round-off
inline constexpr double kMaxNonsmoothFactorizationPasses = 30;
inline constexpr Index kMinFeaturesForNonsmoothDualAscent = 200;  // with fewer, the Hessian is faster
// The passes that it may take before Newton's method would have been faster.
inline constexpr double kSmoothDualAscentPasses = 40, kNonsmoothDualAscentPasses = 100,
                        kDualAscentPassesWithoutFactor = 300;
// Its passes grow with estimate_row_condition. On short rows, a smooth loss's exact step costs several times
// what a row of a Hessian product does.
inline constexpr double kMaxShortRowEntries = 20;
inline constexpr double kMaxShortRowCondition = 0.3, kMaxLongRowCondition = 40;
inline constexpr double kMaxNonsmoothRowCondition = 20, kMaxRowConditionWithSchurComplement = 100;

// The row space is used from the start if it costs fewer passes than these.
inline constexpr double kMaxSmoothRowSpacePasses = 50, kMaxNonsmoothRowSpacePasses = 1000;

// With fewer one-vs-rest classes for each thread, a remainder leaves too many threads idle.
inline constexpr Index kMinClassesPerThread = 3;
// For each thread. With fewer entries of X for each feature, dual ascent's merges cost more than splitting
// the rows saves.
inline constexpr double kMaxEntriesPerFeatureForClassGroups = 50;

// Epochs without convergence before X is searched for outliers.
inline constexpr double kMaxEpochsBeforeOutlierSearch = 30;

// For a callback with at least this many rows and parameters, and at most this many rows for each parameter,
// small steps come before L-BFGS, for at most this many epochs.
inline constexpr Index kMinRowsForSmallSteps = 2000, kMinParametersForSmallSteps = 1000,
                       kMaxRowsPerParameterForSmallSteps = 4;
inline constexpr double kMaxSmallStepEpochs = 12;

}  // namespace fastsgd
