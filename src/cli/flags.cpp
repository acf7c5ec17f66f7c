#include "cli/flags.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/synonyms.hpp"

namespace depthscope::cli {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpColumns = 100;
constexpr unsigned kHelpTextColumns = 68;

std::string long_name(const Flag& flag) { return flag.name.substr(0, flag.name.find(',')); }

po::options_description describe(const Usage& usage) {
  std::vector<po::options_description> sections;
  for (const Flag& flag : usage.flags) {
    if (sections.empty() || !flag.heading.empty()) {
      sections.emplace_back(flag.heading.empty() ? "Options" : flag.heading, kHelpColumns,
                            kHelpTextColumns);
    }
    if (flag.value.empty()) {
      sections.back().add_options()(flag.name.c_str(), flag.help.c_str());
    } else {
      sections.back().add_options()(
          flag.name.c_str(), po::value<std::string>()->value_name(flag.value), flag.help.c_str());
    }
  }
  if (sections.empty()) sections.emplace_back("Options", kHelpColumns, kHelpTextColumns);
  sections.back().add_options()("help,h", "show this help");
  po::options_description all(kHelpColumns, kHelpTextColumns);
  for (const po::options_description& section : sections) all.add(section);
  return all;
}

// Folds the flags' names, and gives a bare flag its value where a flag or a path follows it.
std::vector<std::string> spelt_out(std::vector<std::string> args, const Usage& usage) {
  for (size_t i = 0; i < args.size() && args[i] != "--"; ++i) {
    if (!args[i].starts_with("--")) continue;
    const size_t end = std::min(args[i].find('='), args[i].size());
    args[i].replace(0, end, folded(args[i].substr(0, end)));
    const bool value_follows = i + 1 < args.size() && !args[i + 1].starts_with('-') &&
                               args[i + 1].find_first_of("./") == std::string::npos;
    for (const Flag& flag : usage.flags) {
      if (!flag.bare.empty() && !value_follows && args[i] == "--" + long_name(flag)) {
        args[i] += "=" + flag.bare;
      }
    }
  }
  return args;
}

}  // namespace

std::string Arguments::value(const std::string& flag, const std::string& fallback) const {
  if (!has(flag)) return fallback;
  const std::vector<std::string>& given = flags.at(flag);
  if (given.size() > 1) throw InputError(fmt::format("--{} is given more than once", flag));
  return given.front();
}

std::string Arguments::choice(const std::string& flag,
                              const std::vector<std::string>& allowed) const {
  return allowed[one_of("--" + flag, value(flag, allowed.front()), allowed)];
}

std::vector<std::string> Arguments::list(const std::string& flag) const {
  if (!has(flag)) return {};
  return comma_list(fmt::format("{}", fmt::join(flags.at(flag), ",")));
}

std::optional<Arguments> parse_flags(const std::vector<std::string>& args, const Usage& usage) {
  const po::options_description described = describe(usage);
  Arguments result;
  try {
    const auto style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
    const po::parsed_options parsed =
        po::command_line_parser(spelt_out(args, usage)).options(described).style(style).run();
    for (const po::option& option : parsed.options) {
      const std::string value = option.value.empty() ? "" : option.value.front();
      (option.position_key >= 0 ? result.positional : result.flags[option.string_key])
          .push_back(value);
    }
  } catch (const po::unknown_option& error) {
    std::vector<std::string> known;
    known.reserve(usage.flags.size());
    for (const Flag& flag : usage.flags) known.push_back("--" + long_name(flag));
    const std::string typed = error.get_option_name().substr(0, error.get_option_name().find('='));
    throw InputError(
        fmt::format("unknown option '{}'{}", typed, options::suggest_option(typed, known)));
  } catch (const po::error& error) {
    throw InputError(error.what());
  }
  if (!result.has("help")) return result;
  std::cout << "Usage: " << usage.synopsis << "\n"
            << described << "\nExamples:\n"
            << usage.examples;
  if (!usage.examples.ends_with('\n')) std::cout << '\n';
  return std::nullopt;
}

}  // namespace depthscope::cli
