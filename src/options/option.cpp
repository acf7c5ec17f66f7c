#include "options/option.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/synonyms.hpp"

namespace depthscope::options {
namespace {

using Type = Domain::Type;

std::optional<double> finite_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return {};
  return value + 0.0;  // -0 is 0
}

std::string canonical_number(const Domain& domain, std::string_view typed,
                             const std::string& origin) {
  if (!typed.empty() && folded(typed) == domain.word_to_look_up) return domain.word_to_look_up;
  const std::optional<double> value = finite_number(typed);
  if (!domain.word_for_zero.empty() && (folded(typed) == domain.word_for_zero || value == 0)) {
    return domain.word_for_zero;
  }
  if (!value || (domain.least_excluded ? *value <= domain.least : *value < domain.least) ||
      (domain.most_excluded ? *value >= domain.most : *value > domain.most) ||
      (domain.type == Type::count && *value != std::floor(*value))) {
    throw InputError(
        fmt::format("{} is '{}', but must be {}", origin, typed, allowed_values(domain)));
  }
  return fmt::format(fmt::runtime(domain.type == Type::count ? "{:.0f}" : "{}"), *value);
}

std::string canonical_choice(const Domain& domain, std::string_view typed,
                             const std::string& origin) {
  if (domain.choices.front() == "off") {
    if (folded(typed) == "true") return "on";
    if (folded(typed) == "false") return "off";
  }
  return domain.choices[one_of(origin, typed, domain.choices, value_synonyms())];
}

}  // namespace

std::string Option::flag() const { return folded(name); }

const Option* find_option(std::string_view name) {
  static const auto by_flag = [] {
    std::map<std::string, const Option*> options;
    for (const Option& option : option_table()) options[option.flag()] = &option;
    return options;
  }();
  const auto found = by_flag.find(folded(name));
  return found != by_flag.end() ? found->second : nullptr;
}

std::string as_flag(const std::string& name, const std::string& value) {
  const Option* const option = find_option(name);
  if (option == nullptr) return fmt::format("--set {}={}", name.substr(name.find('.') + 1), value);
  return fmt::format("--{} {}", option->flag(),
                     option->domain.names_files() ? value.substr(0, value.rfind('#')) : value);
}

std::string canonical(const Domain& domain, std::string_view typed, const std::string& origin) {
  if (typed.empty()) throw InputError(origin + " has an empty value");
  switch (domain.type) {
    case Type::count:
    case Type::number:
      return canonical_number(domain, typed, origin);
    case Type::choice:
      return canonical_choice(domain, typed, origin);
    case Type::stats:
      return chosen_statistics(typed, origin).text();
    case Type::indices:
      return folded(typed) == domain.word_for_zero ? domain.word_for_zero
                                                   : IndexSet::parse(typed, origin).text();
    case Type::blocks:
      return BlockPattern::parse(typed, origin).text();
    case Type::scheme:
      return folded(typed);
    case Type::name:
    case Type::path:
    case Type::model:
      break;
  }
  return std::string(typed);
}

Value value_of(const Domain& domain, const std::string& text) {
  if (domain.type != Type::count && domain.type != Type::number) return text;
  if (!domain.word_for_zero.empty() && text == domain.word_for_zero) return int64_t{0};
  const double number = finite_number(text).value_or(NAN);
  if (domain.type == Type::count) return static_cast<int64_t>(number);
  return number;
}

void store_value(const Option& option, const std::string& text, RunOptions& options) {
  const std::vector<std::string>& choices = option.domain.choices;
  const int64_t index = std::find(choices.begin(), choices.end(), text) - choices.begin();
  option.store(options, choices.empty() ? value_of(option.domain, text) : Value(index));
}

std::string allowed_values(const Domain& domain) {
  if (domain.type == Type::count) {
    const std::string word = domain.word_for_zero + domain.word_to_look_up;
    return fmt::format("{}{}a whole number from {:.0f} to {:.0f}", word, word.empty() ? "" : " or ",
                       domain.least, domain.most);
  }
  if (domain.type == Type::number) {
    return fmt::format("a number {} {:g} and {} {:g}", domain.least_excluded ? "above" : "at least",
                       domain.least, domain.most_excluded ? "below" : "at most", domain.most);
  }
  if (domain.type == Type::blocks) return BlockPattern::kSyntax;
  if (domain.type == Type::indices) {
    return fmt::format("{}{}a list of whole numbers, ranges, first and last", domain.word_for_zero,
                       domain.word_for_zero.empty() ? "" : ", or ");
  }
  return fmt::format("{}", fmt::join(domain.choices, ", "));
}

std::string canonical_constant(std::string_view typed) {
  const std::optional<double> value = finite_number(typed);
  return value ? fmt::format("{}", *value) : std::string(typed);
}

stats::Selection chosen_statistics(std::string_view typed, const std::string& origin) {
  static const std::vector<std::string> words = stats::Selection::words();
  stats::Selection chosen = stats::Selection::basic();
  for (size_t start = 0, end = 0; start <= typed.size(); start = end + 1) {
    end = std::min(typed.find('+', start), typed.size());
    chosen.add(words[one_of(origin, trimmed(typed.substr(start, end - start)), words)]);
  }
  return chosen;
}

}  // namespace depthscope::options
