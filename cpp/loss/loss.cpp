#include "loss/separable.hpp"

namespace fastsgd {
namespace {

std::unique_ptr<Loss> make_log_loss(const LossOptions& options) {
  return options.classes > 2 && !options.one_vs_rest ? make_softmax(options.classes)
                                                     : make_separable<formula::Logistic>(options);
}

std::unique_ptr<Loss> make_tweedie(const LossOptions& options) {
  if (options.power == 1) return make_separable<formula::Poisson>(options);
  return options.power == 2 ? make_separable<formula::Gamma>(options)
                            : make_separable<formula::Tweedie>(options);
}

std::vector<RegisteredLoss>& get_loss_registry() {
  static std::vector<RegisteredLoss> losses = {
      {"log_loss", formula::Logistic::kTraits, make_log_loss},
      describe_formula<formula::Hinge>("hinge"),
      describe_formula<formula::SquaredHinge>("squared_hinge"),
      describe_formula<formula::ModifiedHuber>("modified_huber"),
      describe_formula<formula::SquaredError>("squared_error"),
      describe_formula<formula::Huber>("huber"),
      describe_formula<formula::EpsilonInsensitive>("epsilon_insensitive"),
      describe_formula<formula::Quantile>("quantile"),
      describe_formula<formula::SquaredEpsilonInsensitive>("squared_epsilon_insensitive"),
      describe_formula<formula::Poisson>("poisson"),
      describe_formula<formula::Gamma>("gamma"),
      {"tweedie", formula::Tweedie::kTraits, make_tweedie},
  };
  return losses;
}

}  // namespace

bool register_loss(RegisteredLoss loss) {
  get_loss_registry().push_back(std::move(loss));
  return true;
}

std::span<const RegisteredLoss> get_registered_losses() { return get_loss_registry(); }

const RegisteredLoss& find_loss(const std::string& name) {
  const auto found = std::ranges::find(get_loss_registry(), name, &RegisteredLoss::name);
  if (found == get_loss_registry().end()) throw std::invalid_argument("unknown loss '" + name + "'");
  return *found;
}

}  // namespace fastsgd
