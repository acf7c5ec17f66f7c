#include "compare/settings.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "options/option.hpp"
#include "options/study.hpp"

namespace depthscope::compare {
namespace {

// The options on which the default of an option or constant depends.
std::vector<std::string> followed_by(const std::string& name) {
  if (name.starts_with(options::kSetPrefix)) return {"scheme"};
  const options::Option* option = options::find_option(name);
  return option != nullptr ? option->follows : std::vector<std::string>{};
}

// Peers differ only in what the option's default depends on, in options that have such defaults,
// and in those that a series or a search varies.
Setting peers_of(const RunSummary& run, const std::string& option) {
  Setting shared = run.setting;
  for (const std::string& followed : followed_by(option)) shared.erase(followed);
  for (const char* varied : {"depth", "lr", "steps"}) shared.erase(varied);
  std::erase_if(shared, [](const auto& other) { return !followed_by(other.first).empty(); });
  return shared;
}

}  // namespace

void unify_data_names(std::vector<RunSummary>& runs) {
  const auto digest_in = [](const std::string& given) {
    return given.substr(given.rfind('#') + 1);
  };
  const auto name_in = [](const std::string& given) { return given.substr(0, given.rfind('#')); };
  for (const options::Option& declared : options::option_table()) {
    if (!declared.domain.names_files()) continue;
    const std::string& option = declared.name;
    std::map<std::string, std::set<std::string>> names;
    for (RunSummary& run : runs) {
      if (!run.setting.contains(option)) continue;
      names[digest_in(run.setting[option])].insert(run.setting[option]);
    }
    std::multiset<std::string> plain_names;
    for (const auto& [digest, given] : names) plain_names.insert(name_in(*given.begin()));
    for (RunSummary& run : runs) {
      if (!run.setting.contains(option)) continue;
      std::string& given = run.setting[option];
      given = *names[digest_in(given)].begin();
      // A model goes by its name alone, unless two have the same.
      const bool is_model = declared.domain.type == options::Domain::Type::model;
      if (is_model && plain_names.count(name_in(given)) == 1) given = name_in(given);
    }
  }
}

void tell_definitions_apart(std::vector<RunSummary>& runs) {
  std::map<std::string, std::set<std::string>> definitions, ids;  // by name
  for (const RunSummary& run : runs) definitions[run.scheme].insert(run.text("definition_hash"));
  for (RunSummary& run : runs) {
    // The scheme_id of a built-in scheme has no hash.
    if (run.number("outdated") > 0 && definitions[run.scheme].size() > 1) {
      run.setting["scheme"] += "-" + run.text("definition_hash");
    }
    ids[run.scheme].insert(run.setting.at("scheme"));
  }
  for (RunSummary& run : runs) {
    if (ids[run.scheme].size() > 1) run.scheme = run.setting.at("scheme");
  }
}

void adopt_chosen_defaults(std::vector<RunSummary>& runs) {
  std::set<std::string> options;
  for (const RunSummary& run : runs) {
    for (const auto& option : run.setting) {
      if (!followed_by(option.first).empty()) options.insert(option.first);
    }
  }
  for (const std::string& option : options) {
    std::map<Setting, std::set<std::string>> chosen, defaults;  // the values, by peers
    for (const RunSummary& run : runs) {
      if (!run.header.setting.contains(option)) continue;
      (run.setting.contains(option) ? chosen : defaults)[peers_of(run, option)].insert(
          run.header.setting.at(option));
    }
    for (RunSummary& run : runs) {
      if (!run.header.setting.contains(option)) continue;
      const Setting peers = peers_of(run, option);
      const std::string& value = run.header.setting.at(option);
      if (chosen[peers].contains(value) && defaults[peers].size() == 1) run.setting[option] = value;
    }
  }
}

}  // namespace depthscope::compare
