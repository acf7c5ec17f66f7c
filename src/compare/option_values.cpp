#include "compare/option_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/option.hpp"
#include "options/study.hpp"

namespace depthscope::compare {

std::optional<std::string> setting_key(const std::string& typed,
                                       const std::vector<RunSummary>& runs) {
  if (const options::Option* option = options::find_option(typed)) return option->name;
  const std::string constant =
      typed.starts_with(options::kSetPrefix) ? typed : std::string(options::kSetPrefix) + typed;
  const auto has_it = [&](const RunSummary& run) {
    return !value_in_effect(run, constant).empty();
  };
  return std::ranges::any_of(runs, has_it) ? std::optional(constant) : std::nullopt;
}

std::string numeric_key(const std::string& typed, const std::vector<RunSummary>& runs) {
  const std::optional<std::string> key = setting_key(typed, runs);
  if (!key) {
    std::vector<std::string> known;
    for (const options::Option& option : options::option_table()) known.push_back(option.flag());
    throw InputError(
        fmt::format("--against '{}' is neither an option nor a constant of these runs' schemes{}",
                    typed, did_you_mean(typed, known)));
  }
  if (is_left_out_of_settings(*key)) {
    throw InputError(
        fmt::format("--against {}: runs that differ only in it form one group", typed));
  }
  const auto lacks_it = [&](const RunSummary& run) { return std::isnan(option_number(run, *key)); };
  if (std::ranges::all_of(runs, lacks_it)) {
    throw InputError(
        fmt::format("--against {0}: none of these runs has a numeric value for it; to compare "
                    "other values, use "
                    "--baseline {0}=VALUE",
                    typed));
  }
  return *key;
}

std::string option_value(const RunSummary& run, const std::string& option) {
  if (const auto given = run.setting.find(option); given != run.setting.end()) return given->second;
  // The attribute of such an option has a 0 in place of the word.
  const options::Option* declared = options::find_option(option);
  if (declared != nullptr && !declared->domain.word_for_zero.empty())
    return value_in_effect(run, option);
  const bool is_idle = run.steps == 0 && !run.header.setting.contains(option);
  return is_idle || option == "encoder_depth" ? "" : run.text(option);
}

std::string value_in_effect(const RunSummary& run, const std::string& option) {
  for (const Setting* values : {&run.setting, &run.header.setting}) {
    if (values->contains(option)) return values->at(option);
  }
  return "";
}

double option_number(const RunSummary& run, const std::string& option) {
  const std::string text = value_in_effect(run, option);
  double number = kNone;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end ? number : kNone;
}

}  // namespace depthscope::compare
