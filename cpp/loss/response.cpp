#include "loss/response.hpp"

#include "base/simd.hpp"

namespace fastsgd {
namespace {

using simd::Pack;

// The linear predictors of one SIMD vector of rows.
struct Scores {
  template <class Change>
  void apply(Change change) {
    for (Index k = 0; k < classes; ++k) simd::store(z + k * kBlockRows, change(at(k)));
  }
  template <class Combine>
  Pack fold(Pack start, Combine combine) const {
    for (Index k = 0; k < classes; ++k) start = combine(start, at(k));
    return start;
  }
  Pack at(Index k) const { return simd::load(z + k * kBlockRows); }

  double* z;
  Index classes;
};

Pack exp_with_underflow(Pack z) { return simd::exp(z, simd::kMinNormalLog); }
Pack log1p(Pack x) { return simd::log1p(x, 1.0 / (1.0 + x)); }

void apply_softmax(Scores scores, bool logarithm) {
  const Pack max_score = scores.fold(scores.at(0), simd::max<Pack>);
  if (logarithm) {  // ties for the maximum are counted separately, to keep a log near 0 accurate
    const Pack ties =
        scores.fold(simd::broadcast(-1), [&](Pack sum, Pack z) { return z == max_score ? sum + 1.0 : sum; });
    const Pack total = log1p(scores.fold(ties, [&](Pack sum, Pack z) {
      return z == max_score ? sum : sum + exp_with_underflow(z - max_score);
    }));
    return scores.apply([&](Pack z) { return z - max_score - total; });
  }
  scores.apply([&](Pack z) { return exp_with_underflow(z - max_score); });
  const Pack scale = 1.0 / scores.fold(Pack{}, std::plus{});
  scores.apply([&](Pack e) { return e * scale; });
}

// Scales non-negative scores to sum to 1.
void normalize_scores(Scores scores, bool logarithm) {
  const Pack total = scores.fold(Pack{}, std::plus{});
  scores.apply(
      [&](Pack score) { return total > 0.0 ? score / total : simd::broadcast(1.0 / scores.classes); });
  if (logarithm) scores.apply([](Pack p) { return simd::log(p); });
}

void apply_modified_huber(Scores scores, bool logarithm) {
  scores.apply([](Pack z) { return simd::clamp(z, -1, 1) + 1.0; });
  normalize_scores(scores, logarithm);
}

void write_labels(const double* z, Index outputs, Index count, Index* labels) {
  for (Index i = 0; i < count; ++i) {
    Index best = outputs == 1 && z[i] > 0;
    for (Index k = 1; k < outputs; ++k) best = z[k * kBlockRows + i] > z[best * kBlockRows + i] ? k : best;
    labels[i] = best;
  }
}

}  // namespace

void Response::write(double* z, Index outputs, Index first, Index count, void* out) const {
  if (kind == Kind::label) return write_labels(z, outputs, count, static_cast<Index*>(out) + first);
  const Index columns = width(outputs);
  for (Index i = 0; i < count && kind != Kind::predictor; i += simd::kLanes) {
    Scores scores{z + i, columns};
    if (inverse_link) {
      Scores{z + i, outputs}.apply([&](Pack values) {
        for (int lane = 0; lane < simd::kLanes; ++lane) values[lane] = inverse_link(values[lane]);
        return values;
      });
      if (columns > outputs) {
        simd::store(z + kBlockRows + i, scores.at(0));
        simd::store(z + i, 1.0 - scores.at(0));
      }
      if (kind == Kind::custom_probability) normalize_scores(scores, logarithm);
      continue;
    }
    if (columns > outputs) {
      simd::store(z + kBlockRows + i, scores.at(0));
      simd::store(z + i, kind == Kind::modified_huber ? -scores.at(0) : Pack{});
    }
    if (kind == Kind::logistic && outputs > 1)
      scores.apply([](Pack m) { return simd::min(m, Pack{}) - log1p(exp_with_underflow(-simd::abs(m))); });
    kind == Kind::exp              ? scores.apply(exp_with_underflow)
    : kind == Kind::modified_huber ? apply_modified_huber(scores, logarithm)
                                   : apply_softmax(scores, logarithm);
  }
  double* const destination = static_cast<double*>(out) + first * columns;
  for (Index k = 0; k < columns; ++k) {
    for (Index i = 0; i < count; ++i) destination[i * columns + k] = z[k * kBlockRows + i];
  }
}

}  // namespace fastsgd
