#include "certificate/dual_correction.hpp"

namespace fastsgd {
namespace {

// Fractions of the distance over which a row's bound holds. The remainder allows for the solve's residual.
constexpr double kMaxFraction = 0.9;
constexpr double kExcludedFraction = 0.5;  // lower, so that one exclusion pass is usually sufficient

// One thread's sums over its rows.
class RowSums {
 public:
  explicit RowSums(const GlmEvaluator& model)
      : model_(model),
        changes_(model.layout().output_count * kBlockRows),
        gaps_(changes_),
        fractions_(changes_) {
    sums.gaps.setZero(model.layout().problem_count);
    sums.product.setZero(model.layout().output_count);
  }

  // `predictor_changes` are of the linear predictors along each term, and `products` are W times those. Calls
  // exclude(index in the block).
  template <class Exclude>
  void add(const LossRows& inputs, std::span<const Term> terms, const double* predictor_changes,
           const double* products, Exclude&& exclude) {
    for (size_t t = 0; t < terms.size(); ++t) {
      for (Index i = 0, index = t * kBlockRows; i < inputs.count; ++i, ++index)
        changes_[index] = inputs.weight[i] > 0 ? products[index] / inputs.weight[i] : 0.0;
    }
    model_.loss().bound_dual_change(inputs, terms, changes_.data(), gaps_.data(), fractions_.data());
    for (size_t t = 0; t < terms.size(); ++t) {
      double gap_sum = 0, product_sum = 0;
      for (Index i = 0, index = t * kBlockRows; i < inputs.count; ++i, ++index) {
        if (changes_[index] == 0) continue;
        const double gap = inputs.weight[i] * gaps_[index];
        gap_sum += gap;
        product_sum += products[index];
        sums.infeasible_count += !(fractions_[index] <= kMaxFraction);
        if (!(fractions_[index] <= kExcludedFraction)) exclude(i);
        const double quadratic = predictor_changes ? 0.5 * predictor_changes[index] * products[index] : 0;
        if (quadratic > 0 && gap > sums.gap_overestimation * quadratic)
          sums.gap_overestimation = gap / quadratic;
      }
      sums.gaps[terms[t].output % model_.layout().problem_count] += gap_sum;
      sums.product[terms[t].output] += product_sum;
      if (terms[t].other >= 0) sums.product[terms[t].other] -= product_sum;
    }
  }

  DualCorrection sums;  // its product has only the intercepts

 private:
  const GlmEvaluator& model_;
  Array changes_;
  Array gaps_;
  Array fractions_;
};

// `product` holds the feature components of X'WX step.
DualCorrection sum_thread_corrections(const GlmEvaluator& model, const std::vector<RowSums>& threads,
                                      Vector product, const Vector& step) {
  DualCorrection total{std::move(product), 0.5 * model.layout().compute_dots(
                                                     model.penalty().quadratic().strengths(), step, step)};
  total.product.tail(model.layout().output_count).setZero();
  for (const RowSums& thread : threads) {
    if (model.layout().fits_intercept) total.product.tail(model.layout().output_count) += thread.sums.product;
    total.gaps += thread.sums.gaps;
    total.infeasible_count += thread.sums.infeasible_count;
    total.gap_overestimation = std::max(total.gap_overestimation, thread.sums.gap_overestimation);
  }
  model.layout().add_scaled(model.penalty().quadratic().strengths(), step, total.product);
  return total;
}

// The coefficients in x that give the linear predictor along one term.
Vector get_term_coefficients(const GlmEvaluator& model, const Vector& x, const Term& term) {
  Vector w = model.layout().as_matrix(x).col(term.output);
  if (term.other >= 0) w -= model.layout().as_matrix(x).col(term.other);
  return w;
}

}  // namespace

DualCorrection correct_sampled_rows(GlmEvaluator& model, const Evaluation& evaluation,
                                    const SampledHessian& hessian, const Vector& step,
                                    SampleIndices& excluded) {
  Dataset& data = model.data();
  const Index columns = model.layout().feature_count, outputs = model.layout().output_count;
  std::vector<RowSums> threads(data.executor().threads(), RowSums(model));
  std::vector<Array> predictors(threads.size(), Array(outputs * kBlockRows));
  Vector product = Vector::Zero(step.size()), term_product = Vector::Zero(columns + 1);
  Buffer<double> packed;
  excluded.assign(hessian.terms().size(), {});
  for (size_t t = 0; t < hessian.terms().size(); ++t) {
    const Term& term = hessian.terms()[t];
    const HessianSample& sample = hessian.samples()[t];
    if (sample.size() == 0) continue;
    const Vector w = get_term_coefficients(model, step, term);
    data.pack_coefficients(w.data(), 1, packed);
    const Index first_output = model.layout().is_multinomial() ? 0 : term.output,
                last_output = model.layout().is_multinomial() ? outputs - 1 : term.output;
    SampleIndices task_excluded(threads.size());
    data.accumulate(Batch::from_indices(sample.rows), 1, term_product.data(),
                    [&](int task_index, Block& block, Index first, const RowIndices& rows, double* sum) {
                      alignas(64) double predictor_changes[kBlockRows], products[kBlockRows];
                      block.multiply(packed.data(), 1, predictor_changes, kBlockRows);
                      const LossRows inputs = model.gather_loss_rows(
                          task_index, evaluation.batch, rows, predictors[task_index].data(), kBlockRows);
                      for (Index i = 0; i < inputs.count; ++i) {
                        predictor_changes[i] = i < rows.count ? predictor_changes[i] + w[columns] : 0.0;
                        products[i] = i < rows.count && sample.weight[first + i] > 0
                                          ? sample.weight[first + i] * predictor_changes[i]
                                          : 0.0;
                      }
                      for (Index k = first_output; k <= last_output; ++k) {
                        for (Index i = 0; i < inputs.count; ++i)
                          predictors[task_index][k * kBlockRows + i] =
                              i < rows.count
                                  ? evaluation.predictors.at(rows.index[i])[k * evaluation.predictors.stride]
                                  : 0.0;
                      }
                      block.add_rows(products, 1, sum);
                      threads[task_index].add(inputs, {&term, 1}, predictor_changes, products, [&](Index i) {
                        task_excluded[task_index].push_back(first + i);
                      });
                    });
    model.layout().as_matrix(product).col(term.output) += term_product;
    if (term.other >= 0) model.layout().as_matrix(product).col(term.other) -= term_product;
    for (const std::vector<Index>& indices : task_excluded)
      excluded[t].insert(excluded[t].end(), indices.begin(), indices.end());
  }
  return sum_thread_corrections(model, threads, std::move(product), step);
}

DualCorrection correct_all_rows(GlmEvaluator& model, const Evaluation& evaluation, const Vector& step) {
  std::vector<Term> terms;
  for (int k = 0; k < model.layout().output_count; ++k) terms.push_back({k});
  std::vector<RowSums> threads(model.data().executor().threads(), RowSums(model));
  Vector product = model.multiply_loss_hessian(
      evaluation, 0, step, [&](int task_index, const LossRows& inputs, const double* products) {
        threads[task_index].add(inputs, terms, nullptr, products, [](Index) {});
      });
  DualCorrection correction = sum_thread_corrections(model, threads, std::move(product), step);
  correction.gap_overestimation = 2 / (2 - kMaxFraction);
  return correction;
}

}  // namespace fastsgd
