#pragma once

#include "bindings/arrays.hpp"
#include "online/stream.hpp"

namespace fastsgd::bindings {

// Modified in place, so the caller passes a writable array of doubles.
using StreamState = Doubles;

double* get_writable_state(const Stream& stream, StreamState& state);

}  // namespace fastsgd::bindings
