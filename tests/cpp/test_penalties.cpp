#include "penalty/penalty.hpp"
#include "support.hpp"

namespace fastsgd {
namespace {

template <class Test>
void for_each_penalty(Test&& test) {
  static constexpr double kFactors[] = {1, 0.5, 0, 2}, kScales[] = {1, 3, 1, 0.2};
  for (const std::string norm_name : {"l1", "euclidean"}) {
    for (const ParameterLayout layout : {ParameterLayout{4, 1, 1, true}, {4, 3, 1, true}, {4, 3, 3, true}}) {
      CAPTURE(norm_name);
      CAPTURE(layout.problem_count);
      test(Penalty(layout, {norm_name, 0.8, 0.6, kFactors, kScales}), draw_vector(layout.dimension(), 1));
    }
  }
}

TEST_SUITE("penalties") {
  TEST_CASE("the elastic net has its documented value") {
    const double factors[] = {2, 0}, scales[] = {3, 1};
    const Penalty penalty({2, 1, 1, true}, {"l1", 0.5, 0.25, factors, scales});
    CHECK(penalty.evaluate(Eigen::Vector3d(-2, 7, 9))[0] ==
          doctest::Approx(0.5 * 2 * (0.25 * 6 + 0.75 * 36 / 2)));
    CHECK(penalty.has_unpenalized_features());
    CHECK_FALSE(penalty.is_uniform());
  }

  TEST_CASE("the proximal point has a zero subgradient and the lowest value nearby") {
    for_each_penalty([](const Penalty& penalty, const Vector& center) {
      const ProximalPenalty& proximal = penalty.proximal();
      Vector x = center;
      proximal.apply_prox(x, 1, {});
      CHECK(proximal.compute_min_norm_subgradient(x, x - center).norm() < 1e-14);
      const auto evaluate = [&](const Vector& v) {
        return 0.5 * (v - center).squaredNorm() + proximal.evaluate(v).sum();
      };
      for (int seed = 0; seed < 20; ++seed)
        CHECK(evaluate(x + 0.01 * draw_vector(x.size(), seed)) > evaluate(x));
    });
  }

  TEST_CASE("compute_change is the difference of the values") {
    for_each_penalty([](const Penalty& penalty, const Vector& x) {
      const Vector other = draw_vector(x.size(), 2);
      const Index features[] = {0, 1, 2, 3};
      CHECK(penalty.proximal().compute_change(x, other, features) ==
            doctest::Approx((penalty.proximal().evaluate(other) - penalty.proximal().evaluate(x)).sum()));
    });
  }

  TEST_CASE(
      "the scaled gradient is dual feasible, and the conjugate meets the Fenchel-Young equality at the "
      "optimum") {
    for_each_penalty([](const Penalty& penalty, const Vector& random_point) {
      const ProximalPenalty& proximal = penalty.proximal();
      const Array& l2 = penalty.quadratic().strengths();
      Vector loss_gradient = Vector::Zero(random_point.size()), x = loss_gradient;
      penalty.layout().add_scaled((l2 > 0).cast<double>(), 2 * random_point, loss_gradient);
      Vector thresholded = -loss_gradient, gradient = loss_gradient;
      proximal.apply_prox(thresholded, 1, {});
      penalty.layout().add_scaled((l2 > 0).select(l2.inverse(), 0.0), thresholded, x);
      penalty.quadratic().add_product(x, gradient);
      const DualScaling scaling = proximal.compute_dual_scaling(x, gradient, l2);
      CHECK((scaling.factor * proximal.compute_dual_norms(loss_gradient) <= proximal.strengths() + 1e-14)
                .all());
      CHECK(scaling.conjugate > 0);
      CHECK(penalty.evaluate(x).sum() + scaling.conjugate == doctest::Approx(-scaling.product));
    });
  }
}

}  // namespace

}  // namespace fastsgd
