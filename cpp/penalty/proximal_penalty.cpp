#include "penalty/proximal_penalty.hpp"
#include <map>

namespace fastsgd {
namespace {

std::map<std::string, ProximalPenaltyFactory>& get_penalty_factories() {
  static std::map<std::string, ProximalPenaltyFactory> factories;
  return factories;
}

}  // namespace

bool register_proximal_penalty(const std::string& norm_name, ProximalPenaltyFactory factory) {
  return get_penalty_factories().emplace(norm_name, factory).second;
}

std::unique_ptr<ProximalPenalty> make_proximal_penalty(const std::string& norm_name,
                                                       const ParameterLayout& layout, Array strengths) {
  if (!get_penalty_factories().contains(norm_name))
    throw std::invalid_argument("unknown norm '" + norm_name + "'");
  return get_penalty_factories().at(norm_name)(norm_name, layout, std::move(strengths));
}

}  // namespace fastsgd
