// The four components of a composed minimizer, and their shared state.
#pragma once

#include <map>
#include <variant>

#include "model/objective.hpp"

namespace fastsgd {

struct State;

// A component's validated options. Omitted options have no entry.
struct Options {
  std::optional<double> find(const std::string& name) const {
    return values.contains(name) ? std::optional((*this)[name]) : std::nullopt;
  }
  double operator[](const std::string& name) const { return std::get<double>(values.at(name)); }
  const std::string& get_string(const std::string& name) const {
    return std::get<std::string>(values.at(name));
  }

  std::map<std::string, std::variant<double, std::string>> values;
};

class BatchRule {
 public:
  virtual ~BatchRule() = default;
  // `State::batch_size` is still the previous batch's size, or 0. The caller caps sizes at n.
  virtual Index get_next_size(const State&) const = 0;
  // The required size of the current batch, given its evaluation.
  virtual Index get_revised_size(const State&) const;
  virtual bool is_growing() const { return true; }
};

class Sampler {
 public:
  virtual ~Sampler() = default;
  // Appends to the rows of the current batch.
  virtual void draw(Index count, std::vector<Index>& rows) = 0;
  // The factor on each row of the data that makes the batch mean unbiased. Null if all are 1.
  virtual const double* get_row_factors() const { return nullptr; }
  // L(m): the expected smoothness of a batch of m < n rows.
  virtual double compute_batch_smoothness(Objective& objective, double m) const = 0;
};

// One step s, and the resulting change y in the gradient of the same batch.
struct SecantPair {
  double step;
  Vector s;
  Vector y;
};

class Direction {
 public:
  virtual ~Direction() = default;
  // May move state.x to the point at which the gradient is to be evaluated.
  virtual void look_ahead(State&) {}
  // Sets state.direction.
  virtual void compute_direction(State& state);
  // Moves state.x to the next iterate.
  virtual void apply_step(State& state, double step);
  virtual void end_epoch(double /*mean_objective*/) {}
  // The theoretical step size, which is the default for schedules.
  virtual double compute_default_step(State& state) const;
  // Whether the direction has the units of x, so that the default step size is 1.
  virtual bool is_scaled() const { return false; }
  // Whether it is the negative gradient, with no memory.
  virtual bool is_plain_gradient() const { return false; }
  virtual bool uses_secant_pairs() const { return false; }
  virtual void update_secant_pair(const State&, const SecantPair&) {}
};

class StepRule {
 public:
  static constexpr double kMinDescentRate = 1e-290;  // at or below it, rules that divide by it return 0

  virtual ~StepRule() = default;
  virtual double compute_step_size(State& state) = 0;
  // A schedule does not depend on the batch, so single-row batches can use RowKernel.
  virtual bool is_schedule() const { return false; }
  virtual void end_epoch(double /*mean_objective*/) {}
  virtual bool uses_secant_pairs() const { return false; }
  virtual void update_secant_pair(const State&, const SecantPair&) {}
  // Why this rule can stall on a small batch, for the failure message.
  virtual std::string get_stall_cause() const {
    return "the step size is too large for the gradient noise, or has become too small";
  }
};

struct State {
  Objective& objective;
  std::uint64_t seed;
  std::unique_ptr<BatchRule> batch_rule = {};
  std::unique_ptr<Sampler> sampler = {};
  std::unique_ptr<Direction> direction_rule = {};

  Vector x = {};
  Evaluation evaluation = {};  // at x, on the batch
  Vector direction = {};
  bool applies_prox = false;  // each step ends with the L1 penalty's proximal map
  Index iteration = 0;        // counts from 1
  Index batch_size = 0;
  Index previous_batch_size = 0;
  double epoch = 0;
  double last_step = kNaN;
  double max_intercept_step = kInfinity;

  // The ratio of the intercept's step size to that of the other coordinates.
  double get_intercept_ratio(double step) const {
    return step > max_intercept_step ? max_intercept_step / step : 1;
  }
  double get_batch_fraction() const { return static_cast<double>(batch_size) / objective.rows(); }
  double get_epoch_fraction() const {
    return std::min(1.0, static_cast<double>(batch_size) / objective.get_epoch_row_count());
  }
  // The predicted decrease of the objective in a first step, along a direction with this descent rate.
  double predict_decrease(double rate) const {
    return evaluation.value != 0 ? std::abs(evaluation.value) : std::sqrt(rate);
  }
  double compute_default_step() { return direction_rule->compute_default_step(*this); }
  // The gradient, or under an L1 penalty the minimum-norm subgradient.
  const Vector& get_min_norm_subgradient() const {
    return objective.has_l1() ? subgradient : evaluation.gradient;
  }
  // The negated directional derivative of the batch's objective.
  double compute_descent_rate() const {
    return direction_rule->is_scaled() ? -evaluation.gradient.dot(direction)
                                       : get_min_norm_subgradient().squaredNorm();
  }
  void require_plain_gradient(const std::string& component_name) const;
  // Throws if the loss is nonsmooth, or with `includes_penalty` if the penalty is.
  void require_smoothness(const std::string& component_name, bool includes_penalty) const;

  Vector subgradient = {};
};

// Each component's source file registers it under the name of its Python class.
template <class Component>
class Registry {
 public:
  using Factory = std::unique_ptr<Component> (*)(const Options&, State&);
  static bool add(const std::string& name, Factory factory) {
    return get_factories().emplace(name, factory).second;
  }
  template <class Concrete>
  static bool add(const std::string& name) {
    return add(name, [](const Options& options, State& state) -> std::unique_ptr<Component> {
      return std::make_unique<Concrete>(options, state);
    });
  }
  static std::unique_ptr<Component> make(const std::string& name, const Options& options, State& state) {
    return get_factories().at(name)(options, state);
  }

 private:
  static std::map<std::string, Factory>& get_factories() {
    static std::map<std::string, Factory> factories;
    return factories;
  }
};

}  // namespace fastsgd
