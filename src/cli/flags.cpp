#include "cli/flags.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/program_options.hpp>
#include <iostream>
#include <utility>

#include "base/brief.hpp"
#include "base/error.hpp"
#include "base/names.hpp"
#include "options/synonyms.hpp"

namespace depthscope::cli {
namespace {

namespace po = boost::program_options;

constexpr unsigned kHelpColumns = 100;
constexpr unsigned kHelpTextColumns = 72;

std::string help_of(const Flag& flag, bool in_full) {
  std::string help = flag.help.substr(0, in_full ? std::string::npos : flag.help.find('\n'));
  std::ranges::replace(help, '\n', ' ');
  if (flag.value == "NAME" && !flag.values.empty()) help += " Values: " + flag.values + ".";
  return flag.fallback.empty() ? help : help + " [" + flag.fallback + "]";
}

po::options_description describe(const Usage& usage, bool in_full) {
  std::vector<po::options_description> sections;
  std::string heading = "Options";  // of a section that has no flag yet
  for (const Flag& flag : usage.flags) {
    if (!flag.heading.empty()) heading = flag.heading;
    if (flag.is_rare && !in_full) continue;
    if (!heading.empty()) {
      sections.emplace_back(std::exchange(heading, ""), kHelpColumns, kHelpTextColumns);
    }
    const std::string help = help_of(flag, in_full);
    if (flag.value.empty()) {
      sections.back().add_options()(flag.name.c_str(), help.c_str());
    } else {
      sections.back().add_options()(flag.name.c_str(),
                                    po::value<std::string>()->value_name(flag.value), help.c_str());
    }
  }
  po::options_description all(kHelpColumns, kHelpTextColumns);
  for (const po::options_description& section : sections) all.add(section);
  return all;
}

void print_usage(const Usage& usage, bool in_full) {
  std::cout << "Usage: " << usage.synopsis << "\n"
            << describe(usage, in_full) << "\nExamples:\n"
            << usage.examples;
  if (usage.flags.empty()) return;
  std::cout << "\nDefaults are in brackets.";
  const auto has_detail = [](const Flag& flag) {
    return flag.help.find('\n') != std::string::npos;
  };
  const int64_t rare = std::ranges::count_if(usage.flags, &Flag::is_rare);
  if (!in_full && rare > 0) {
    std::cout << " --help-all shows " << counted(rare, "more option")
              << ", and the details of these.";
  } else if (!in_full && std::ranges::any_of(usage.flags, has_detail)) {
    std::cout << " --help-all shows more details.";
  }
  std::cout << "\n";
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
      if (!flag.bare.empty() && !value_follows && args[i] == "--" + flag.long_name()) {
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
  po::options_description described = describe(usage, true);
  described.add_options()("help,h", "")("help-all", "");
  Arguments result{args, {}, {}};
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
    for (const Flag& flag : usage.flags) known.push_back("--" + flag.long_name());
    const std::string typed = error.get_option_name().substr(0, error.get_option_name().find('='));
    throw InputError(
        fmt::format("unknown option '{}'{}", typed, options::suggest_option(typed, known)));
  } catch (const po::error& error) {
    throw InputError(error.what());
  }
  if (!result.has("help") && !result.has("help-all")) return result;
  print_usage(usage, result.has("help-all"));
  return std::nullopt;
}

}  // namespace depthscope::cli
