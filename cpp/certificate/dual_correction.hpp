// The sums over local rows that DualSystem::apply needs.
#pragma once

#include "hessian/sampled_hessian.hpp"
#include "model/dual_system.hpp"

namespace fastsgd {

// W is that of a Hessian's sample. `evaluation` is on all rows. `excluded` receives the rows for
// exclude_infeasible_rows().
DualCorrection correct_sampled_rows(GlmEvaluator& model, const Evaluation& evaluation,
                                    const SampledHessian& hessian, const Vector& step,
                                    SampleIndices& excluded);
// W is the Hessian of the loss on every row.
DualCorrection correct_all_rows(GlmEvaluator& model, const Evaluation& evaluation, const Vector& step);

}  // namespace fastsgd
