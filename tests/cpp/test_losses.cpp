#include "support.hpp"

namespace fastsgd {
namespace {

// One block of rows with one output.
struct LossSample {
  explicit LossSample(const LossTraits& traits) {
    targets = draw_vector(kCount, 1).array() + (traits.has_log_link() ? 1.5 : 0);
    if (traits.is_classification) targets = (targets > 0).cast<double>();
  }
  LossRows get_rows() const {
    return {targets.data(), weights.data(), predictors.data(), kBlockRows, kCount};
  }

  static constexpr Index kCount = 64;
  Array targets;
  Array weights = draw_vector(kCount, 2).array() + 1.5;
  Array predictors = 3 * draw_vector(kCount, 3);
};

template <class Test>
void for_each_loss(Test&& test) {
  for (const RegisteredLoss& entry : get_registered_losses()) {
    CAPTURE(entry.name);
    test(*make_loss(make_loss_options(entry.name, entry.traits.is_classification ? 2 : 0)),
         LossSample(entry.traits));
  }
}

TEST_SUITE("losses") {
  TEST_CASE("the vector code matches the scalar code and finite differences") {
    for_each_loss([](const Loss& loss, const LossSample& sample) {
      Array derivatives(kBlockRows), curvatures(kBlockRows);
      double total = 0, expected_total = 0;
      const Term term{0};
      loss.evaluate(sample.get_rows(), &total, derivatives.data());
      loss.compute_curvatures(sample.get_rows(), {&term, 1}, 0, curvatures.data());
      for (Index i = 0; i < sample.kCount; ++i) {
        const auto evaluate = [&](double change) {
          return loss.evaluate_row(sample.targets[i], sample.predictors[i] + change);
        };
        const RowLoss above = evaluate(1e-6), below = evaluate(-1e-6);
        expected_total += sample.weights[i] * evaluate(0).value;
        CHECK(derivatives[i] / sample.weights[i] ==
              doctest::Approx((above.value - below.value) / 2e-6).epsilon(1e-6));
        CHECK(curvatures[i] == doctest::Approx((above.derivative - below.derivative) / 2e-6).epsilon(1e-6));
      }
      CHECK(total == doctest::Approx(expected_total).epsilon(1e-13));
    });
  }

  TEST_CASE("the declared translation invariance holds") {
    for_each_loss([](const Loss& loss, const LossSample&) {
      if (loss.traits().is_classification) return;
      const double difference = loss.evaluate_row(2, 0.5).value - loss.evaluate_row(5, 3.5).value;
      CHECK(loss.traits().is_translation_invariant == (std::abs(difference) < 1e-12));
    });
  }

  TEST_CASE("the bound on a dual change is above the Fenchel-Young gap") {
    for_each_loss([](const Loss& loss, const LossSample& sample) {
      if (loss.traits().is_nonsmooth || !loss.traits().has_useful_minimum) return;
      // The derivative at a moved predictor is a dual variable whose gap is the Bregman divergence.
      Array changes(kBlockRows), expected_gaps(kBlockRows), gaps(kBlockRows), fractions(kBlockRows);
      for (Index i = 0; i < sample.kCount; ++i) {
        const double move = 0.1 * (2 * random_uniform(4, i) - 1);
        const RowLoss evaluation = loss.evaluate_row(sample.targets[i], sample.predictors[i]),
                      moved = loss.evaluate_row(sample.targets[i], sample.predictors[i] + move);
        changes[i] = moved.derivative - evaluation.derivative;
        expected_gaps[i] = evaluation.value - moved.value + moved.derivative * move;
      }
      const Term term{0};
      loss.bound_dual_change(sample.get_rows(), {&term, 1}, changes.data(), gaps.data(), fractions.data());
      CHECK((fractions.head(sample.kCount) <= 0.9).count() > sample.kCount / 2);
      for (Index i = 0; i < sample.kCount; ++i)
        CHECK((!(fractions[i] <= 0.9) || gaps[i] >= expected_gaps[i] - 1e-14));
    });
  }

  TEST_CASE("an unknown loss throws") { CHECK_THROWS_AS(find_loss("absent"), std::invalid_argument); }
}

}  // namespace

}  // namespace fastsgd
