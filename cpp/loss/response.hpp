#pragma once

#include "data/matrix.hpp"

namespace fastsgd {

// Maps a row's linear predictors to a prediction. A single predictor z represents two classes, with -z and z.
struct Response {
  // `logistic` and `modified_huber` give each class its own probability, and scale these to sum to 1.
  // `custom_mean` and `custom_probability` apply `inverse_link`.
  enum class Kind {
    predictor,
    exp,
    custom_mean,
    label,
    softmax,
    logistic,
    modified_huber,
    custom_probability
  };

  // The number of values in a row of the result. A label is one Index, and other values are doubles.
  Index width(Index outputs) const {
    return kind == Kind::label ? 1 : kind >= Kind::softmax ? std::max<Index>(outputs, 2) : outputs;
  }
  // Writes rows [first, first + count) of the result from z[k * kBlockRows + i], which must have capacity for
  // at least two outputs and is overwritten.
  void write(double* z, Index outputs, Index first, Index count, void* out) const;

  Kind kind;
  bool logarithm;  // of the probabilities
  double (*inverse_link)(double) = nullptr;
};

}  // namespace fastsgd
