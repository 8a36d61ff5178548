#include "solver/stochastic/components.hpp"

namespace fastsgd {
namespace {

class Gradient final : public Direction {
 public:
  Gradient(const Options&, State&) {}
  bool is_plain_gradient() const override { return true; }
};

const bool has_gradient = Registry<Direction>::add<Gradient>("Gradient");

}  // namespace
}  // namespace fastsgd
