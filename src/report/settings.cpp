#include "report/settings.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "options/option.hpp"
#include "options/study.hpp"

namespace depthscope::report {
namespace {

// The options on which the default of an option or constant depends.
std::vector<std::string> followed_by(const std::string& name) {
  if (name.starts_with(options::kSetPrefix)) return {"scheme"};
  const options::Option* option = options::find_option(name);
  return option != nullptr ? option->follows : std::vector<std::string>{};
}

// How some settings came by their values of one option.
struct Tally {
  std::map<std::string, int64_t> chosen, by_default;  // by value
  int64_t defaults = 0;

  int64_t in_favour_of(const std::string& value) { return chosen[value]; }
  int64_t against(const std::string& value) { return defaults - by_default[value]; }
};

// Finds, for one option, the runs whose default is to count as chosen.
class Poll {
 public:
  Poll(const std::string& option, const std::vector<RunSummary>& runs)
      : option_(option), followed_(followed_by(option)) {
    std::set<Setting> counted;
    for (const RunSummary& run : runs) {
      if (!counted.insert(run.setting).second) continue;
      for (Tally* tally : {&all_, &by_peers_[peers_of(run)]}) {
        if (run.setting.contains(option)) ++tally->chosen[run.setting.at(option)];
        if (!run.implied.contains(option)) continue;
        ++tally->by_default[run.implied.at(option)];
        ++tally->defaults;
      }
    }
  }

  // A run that has no peers goes by the whole study.
  bool adopts(const RunSummary& run) {
    if (!run.implied.contains(option_)) return false;
    const std::string& value = run.implied.at(option_);
    Tally& peers = by_peers_[peers_of(run)];
    Tally& tally = peers.in_favour_of(value) + peers.against(value) > 0 ? peers : all_;
    return tally.in_favour_of(value) >= std::max<int64_t>(tally.against(value), 1);
  }

 private:
  // Peers differ only in what this default depends on, and in options that have such defaults.
  Setting peers_of(const RunSummary& run) const {
    Setting shared = run.setting;
    for (const std::string& option : followed_) shared.erase(option);
    std::erase_if(shared, [](const auto& option) { return !followed_by(option.first).empty(); });
    return shared;
  }

  std::string option_;
  std::vector<std::string> followed_;
  Tally all_;
  std::map<Setting, Tally> by_peers_;
};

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
  for (const RunSummary& run : runs) definitions[run.scheme].insert(run.definition);
  for (RunSummary& run : runs) {
    // The scheme_id of a built-in scheme has no hash.
    if (run.outdated && definitions[run.scheme].size() > 1) {
      run.setting["scheme"] += "-" + run.definition;
    }
    ids[run.scheme].insert(run.setting.at("scheme"));
  }
  for (RunSummary& run : runs) {
    if (ids[run.scheme].size() > 1) run.scheme = run.setting.at("scheme");
  }
}

void adopt_chosen_defaults(std::vector<RunSummary>& runs) {
  std::set<std::string> chosen;
  for (const RunSummary& run : runs) {
    for (const auto& option : run.setting) chosen.insert(option.first);
  }
  std::vector<std::pair<RunSummary*, std::string>> adopted;  // applied last, to sway no other poll
  for (const std::string& option : chosen) {
    if (followed_by(option).empty()) continue;
    Poll poll(option, runs);
    for (RunSummary& run : runs) {
      if (poll.adopts(run)) adopted.emplace_back(&run, option);
    }
  }
  for (const auto& [run, option] : adopted) run->setting[option] = run->implied.at(option);
}

}  // namespace depthscope::report
