#include "options/statement.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/json.hpp"
#include "options/stored_definition.hpp"
#include "options/study.hpp"

namespace depthscope::options {
namespace {

// Most options of the model are refused with --pretrained, but a file of format 2 may have them.
std::string alterations_of(const Resolved& run, const scheme::Definition& definition) {
  if (!run.changed.contains("pretrained")) return "";
  std::vector<std::string> flags;
  for (const auto& [name, value] : run.changed) {
    const Option* const option = find_option(name);
    const bool is_as_released = run.derived.contains(name) && run.derived.at(name) == value &&
                                (name != "scheme" || is_as_built_in(definition));
    if (option == nullptr || (option->alters_model && !is_as_released)) {
      flags.push_back(as_flag(name, value));
    }
  }
  return fmt::to_string(fmt::join(flags, " "));
}

}  // namespace

Choices setting_in(const Resolved& run, const scheme::Definition& definition) {
  Choices setting = run.changed;
  for (const Option& option : option_table()) {
    if (option.has_effect == nullptr || option.has_effect(run.options)) {
      setting.try_emplace(option.name, run.values.at(option.name));
    }
  }
  for (const auto& [constant, formula] : definition.let) {
    setting.try_emplace(std::string(kSetPrefix) + constant, constant_as_given(formula.text));
  }
  return setting;
}

std::map<std::string, Value> statement(const Resolved& run, const scheme::Definition& definition,
                                       const scheme::Scheme& compiled) {
  std::string chosen;
  for (const auto& choice : run.changed) chosen += (chosen.empty() ? "" : " ") + choice.first;
  return {{"setting", to_json(setting_in(run, definition))},
          {"chosen", chosen},
          {"alterations", alterations_of(run, definition)},
          {"second_stream", int64_t{definition.streams && !definition.streams->empty()}},
          {"misses_head", int64_t{!compiled.observation_gap().empty()}}};
}

}  // namespace depthscope::options
