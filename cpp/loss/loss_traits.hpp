#pragma once

namespace fastsgd {

enum class Link { identity, log, logit, custom };

// What a loss declares about itself. The solvers and the Python layer read nothing else about its kind.
struct LossTraits {
  constexpr bool has_log_link() const { return link == Link::log; }

  Link link = Link::identity;
  // For Link::custom, the mean at a linear predictor. A classifier's is the probability of the positive
  // class.
  double (*inverse_link)(double) = nullptr;
  bool is_classification = false;  // its targets can only be classes
  // Whether it is a function of predictor - target, so that targets may be shifted and clipped.
  bool is_translation_invariant = false;
  bool is_nonsmooth = false;  // piecewise linear
  bool is_quadratic = false;
  // Whether it decreases indefinitely as a margin grows, or as a mean approaches a target of 0. Then F may
  // have no minimum.
  bool has_unattained_infimum = false;
  bool is_multinomial = false;  // its outputs form one problem instead of one each
  bool has_epsilon = false;
  bool has_useful_minimum = true;  // if not, only single-row SGD supports it
};

}  // namespace fastsgd
