#include "loss/dual_change.hpp"

namespace fastsgd {
namespace {

using simd::kLanes;
using simd::Pack;

// log sum_k e^z_k - z_y. Its Hessian is the sum over pairs of p_k p_l (e_k - e_l)(e_k - e_l)'.
class Softmax final : public Loss {
 public:
  explicit Softmax(Index classes)
      : Loss({.link = Link::logit,
              .is_classification = true,
              .has_unattained_infimum = true,
              .is_multinomial = true}),
        classes_(classes) {}

  Index outputs() const override { return classes_; }
  double smoothness(double) const override { return 0.5; }

  void compute_row_derivatives(double target, const double* predictors, double* derivatives) const override {
    const double max_score = *std::max_element(predictors, predictors + classes_);
    double total = 0;
    for (Index k = 0; k < classes_; ++k) total += derivatives[k] = simd::exp(predictors[k] - max_score);
    for (Index k = 0; k < classes_; ++k) derivatives[k] = derivatives[k] / total - (k == target);
  }

  void evaluate(const LossRows& rows, double* values, double* derivatives) const override {
    Pack total{};
    for (Index i = 0; i < rows.count; i += kLanes) {
      const Pack y = simd::load(rows.target + i), weight = simd::load(rows.weight + i);
      const RowSummary row = exponentiate(rows, i, derivatives + i, kBlockRows);
      total += weight > 0.0 ? weight * row.value : Pack{};
      const Pack factor = weight * row.scale * get_predictor_scale(rows, i);
      for (Index k = 0; k < classes_; ++k) {
        double* derivative = derivatives + k * kBlockRows + i;
        simd::store(derivative,
                    factor * (y == static_cast<double>(k) ? -row.others : simd::load(derivative)));
      }
    }
    values[0] += simd::sum(total);
  }

  // The gap is the relative entropy of the changed probabilities, which is at most its sum over any split of
  // them. A pair of classes has the part p_k p_l of both p_k and p_l, and changes them in opposite
  // directions. The changes of single classes must sum to 0.
  void bound_dual_change(const LossRows& rows, std::span<const Term> terms, const double* changes,
                         double* gaps, double* fractions) const override {
    for_each_distribution(rows, 0, [&](Index i, const double* p, Pack) {
      const Pack inverse = 1.0 / get_predictor_scale(rows, i);
      for (size_t t = 0; t < terms.size(); ++t) {
        const Index index = t * kBlockRows + i;
        const bool is_pair = terms[t].other >= 0;
        Pack mass = inverse * simd::load(p + terms[t].output * kLanes);
        if (is_pair) mass *= inverse * simd::load(p + terms[t].other * kLanes);
        formula::bound_self_concordant_change(mass, inverse * simd::load(changes + index), gaps + index,
                                              fractions + index);
        if (is_pair) simd::store(gaps + index, 2.0 * simd::load(gaps + index));
      }
    });
  }

  void compute_curvatures(const LossRows& rows, std::span<const Term> terms, double curvature_floor,
                          double* out) const override {
    for_each_distribution(rows, curvature_floor, [&](Index i, const double* p, Pack total) {
      const Pack weight = simd::load(rows.weight + i);
      for (size_t t = 0; t < terms.size(); ++t) {
        const Pack probability = simd::load(p + terms[t].output * kLanes);
        const Pack other = terms[t].other < 0 ? total - probability : simd::load(p + terms[t].other * kLanes);
        simd::store(out + t * kBlockRows + i, weight > 0.0 ? probability * simd::max(other, Pack{}) : Pack{});
      }
    });
  }

  void apply_hessian(const LossRows& rows, double curvature_floor, double* u) const override {
    for_each_distribution(rows, curvature_floor, [&](Index i, const double* p, Pack total) {
      Pack mean{};
      for (Index k = 0; k < classes_; ++k)
        mean += simd::load(p + k * kLanes) * simd::load(u + k * kBlockRows + i);
      const Pack weight = simd::load(rows.weight + i);
      for (Index k = 0; k < classes_; ++k) {
        double* entry = u + k * kBlockRows + i;
        simd::store(entry, weight * simd::load(p + k * kLanes) * (total * simd::load(entry) - mean));
      }
    });
  }

  void split_hessian(const LossRows& rows, double curvature_floor, double* row_diagonal,
                     double* rank_one) const override {
    for_each_distribution(rows, curvature_floor, [&](Index i, const double* p, Pack total) {
      const Eigen::Map<const simd::Lanes> weight(rows.weight + i);
      const simd::Lanes sqrt_weight = weight.sqrt();
      for (Index k = 0; k < classes_; ++k) {
        simd::store(row_diagonal + k * kBlockRows + i,
                    simd::load(weight.data()) * total * simd::load(p + k * kLanes));
        simd::store(rank_one + k * kBlockRows + i,
                    simd::load(sqrt_weight.data()) * simd::load(p + k * kLanes));
      }
    });
  }

  // Newton's method on t. Its matrix, I + prox_step_size * (diag(p) - p p'), is inverted by the
  // Sherman-Morrison formula.
  double dual_step(double target, const double* z, double prox_step_size, double* derivatives,
                   double* constants, double* scratch) const override {
    const Index padded = round_up(classes_, 8), label = static_cast<Index>(target);
    Eigen::Map<Array> t(scratch, padded), p(scratch + padded, padded),
        prox_center(scratch + 2 * padded, padded), step(scratch + 3 * padded, padded),
        residual(scratch + 4 * padded, padded);
    Eigen::Map<Array> derivative(derivatives, classes_);
    const Eigen::Map<const Array> predictors(z, classes_);
    t.setConstant(-1e100);
    prox_center = t;
    t.head(classes_) = predictors;
    prox_center.head(classes_) = t.head(classes_) + prox_step_size * derivative;
    prox_center[label] += prox_step_size;
    step.setZero();
    double max_score, total, descent = 0;
    for (int iteration = 0;; ++iteration) {
      max_score = t.maxCoeff();
      for (Index k = 0; k < padded; k += kLanes) simd::store(&p[k], simd::exp(simd::load(&t[k]) - max_score));
      p *= 1 / (total = simd::sum(p.data(), padded));
      residual = prox_center - t - prox_step_size * p;
      // The residual is compared with the step taken, which for a large prox_step_size is far below the first
      // residual.
      const double squared_distance = (t.head(classes_) - predictors).square().sum();
      if (residual.square().sum() <= 0.01 * squared_distance + 1e-30 * (1 + prox_step_size * prox_step_size))
        break;
      if (iteration == 50) return 1;  // leaves the derivatives unchanged: an inexact step can lower the dual
      if ((residual * step).sum() < -0.7 * descent) {  // an overshoot, which would repeat as a cycle
        t -= step *= 0.5;
        descent *= 0.5;
        continue;
      }
      const auto damped = 1 / (1 + prox_step_size * p);
      step = residual * damped;
      step += prox_step_size * (p * step).sum() / (p * damped).sum() * p * damped;
      t += step *= std::min(1.0, 3 / step.abs().maxCoeff());
      descent = (residual * step).sum();
    }
    derivative = p.head(classes_);
    derivative[label] -= 1;
    *constants = std::log(total) - (p * (t - max_score)).sum();  // the entropy
    return 1;
  }

  void evaluate_recession_function(const LossRows& rows, double* out) const override {
    for (Index i = 0; i < rows.count; ++i) {
      const double label_predictor = rows.predictor[static_cast<Index>(rows.target[i]) * rows.stride + i];
      for (Index k = 0; k < classes_; ++k)
        out[k * kBlockRows + i] = rows.predictor[k * rows.stride + i] - label_predictor;
    }
  }

  Vector compute_null_predictors(const Vector& mean) const override {
    const Array logs = mean.array().max(1e-300).log();
    return logs - logs.mean();
  }

 private:
  struct RowSummary {
    Pack value;
    Pack others;  // the other classes' exponentials, summed separately to keep a small loss accurate
    Pack scale;   // turns an exponential into a probability
  };

  static Pack get_predictor_scale(const LossRows& rows, Index i) {
    return rows.scale ? simd::load(rows.scale + i) : simd::broadcast(1);
  }

  // Writes e^(z_k - max z) for the rows of one vector.
  RowSummary exponentiate(const LossRows& rows, Index i, double* out, Index out_stride) const {
    const Pack y = simd::load(rows.target + i), predictor_scale = get_predictor_scale(rows, i);
    Pack max_score = simd::load(rows.predictor + i), label_predictor{}, label_exp{}, others{};
    for (Index k = 1; k < classes_; ++k)
      max_score = simd::max(max_score, simd::load(rows.predictor + k * rows.stride + i));
    for (Index k = 0; k < classes_; ++k) {
      const Pack z = predictor_scale * (simd::load(rows.predictor + k * rows.stride + i) - max_score);
      const Pack e = simd::exp(z);
      const auto is_label = y == static_cast<double>(k);
      label_predictor = is_label ? z : label_predictor;
      label_exp = is_label ? e : label_exp;
      others += is_label ? Pack{} : e;
      simd::store(out + k * out_stride, e);
    }
    const Pack scale = 1.0 / (label_exp + others);
    return {simd::log1p(others + (label_exp - 1.0), scale) - label_predictor, others, scale};
  }

  // Calls visit(i, probabilities, their sum), both times the predictors' scale. `curvature_floor` raises the
  // true class's probability.
  template <class Visit>
  void for_each_distribution(const LossRows& rows, double curvature_floor, Visit&& visit) const {
    Array p(classes_ * kLanes);
    for (Index i = 0; i < rows.count; i += kLanes) {
      const Pack y = simd::load(rows.target + i);
      const RowSummary row = exponentiate(rows, i, p.data(), kLanes);
      const Pack min_probability =
          row.value > 0.0 ? 0.5 * curvature_floor * row.others * row.scale / row.value : Pack{};
      const Pack predictor_scale = get_predictor_scale(rows, i);
      Pack total{};
      for (Index k = 0; k < classes_; ++k) {
        Pack probability = simd::load(&p[k * kLanes]) * row.scale;
        probability = predictor_scale *
                      (y == static_cast<double>(k) ? simd::max(probability, min_probability) : probability);
        simd::store(&p[k * kLanes], probability);
        total += probability;
      }
      visit(i, p.data(), total);
    }
  }

  Index classes_;
};

}  // namespace

std::unique_ptr<Loss> make_softmax(Index classes) { return std::make_unique<Softmax>(classes); }

}  // namespace fastsgd
