#include "report/grouping.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <tuple>

namespace depthscope::report {
namespace {

// As given, or else the default that the run used. Empty where it has no value of its own.
std::string option_value(const RunSummary& run, const std::string& option) {
  if (const auto given = run.setting.find(option); given != run.setting.end()) return given->second;
  const bool idle = run.steps == 0 && option != "steps" && training_options().contains(option);
  return idle || option == "encoder_depth" ? "" : run.text(option);
}

// The core schemes come first, and numbers sort by value.
auto table_order(const Group& group) {
  const RunSummary& run = group.first();
  const std::vector<std::string> core{"post-ln", "pre-ln", "deepnorm", "deepnorm-skip"};
  std::vector<std::tuple<std::string, double, std::string>> options;
  auto constants = options;
  for (const auto& [name, value] : without(run.setting, {"scheme", "depth", "lr", "steps"})) {
    const double number = std::strtod(value.c_str(), nullptr);
    (name.starts_with("set.") ? constants : options)
        .emplace_back(name, std::isnan(number) ? 0 : number, value);
  }
  return std::tuple(std::ranges::find(core, run.scheme) - core.begin(), run.scheme, options,
                    constants, run.depth, run.steps, std::isnan(run.lr) ? 0 : run.lr);
}

// "deepnorm", "deepnorm / alpha=1", "warm-up" or "post-ln / warm-up width=32".
std::string family_name(const Family& family, const OptionNames& options) {
  std::string detail = family.label;
  for (const std::string& option : options) {
    const std::string value = option == "scheme" ? "" : option_value(family.first(), option);
    if (value.empty()) continue;
    const bool has_flag = option == "set.alpha" || option == "set.beta";
    detail +=
        fmt::format("{}{}={}", detail.empty() ? "" : " ", option.substr(has_flag ? 4 : 0), value);
  }
  if (!family.label.empty() && !options.contains("scheme")) return detail;
  return family.first().scheme + (detail.empty() ? "" : " / " + detail);
}

// A name holds what varies among the families with the same label, or with none.
void name_families(std::vector<Family>& all, const OptionNames& in_columns) {
  std::map<std::string, std::vector<const Setting*>> by_label;
  for (const Family& family : all) by_label[family.label].push_back(&family.setting);
  std::map<std::string, OptionNames> named_options;
  for (const auto& [label, settings] : by_label) {
    OptionNames& options = named_options[label] = varying(settings);
    for (const std::string& option : in_columns) options.erase(option);
  }
  std::map<std::string, std::map<Setting, size_t>> bearers;
  for (Family& family : all) {
    family.name = family_name(family, named_options[family.label]);
    auto& numbers = bearers[family.name];
    const size_t number =
        numbers.try_emplace(without(family.setting, in_columns), numbers.size() + 1).first->second;
    if (number > 1) family.name += fmt::format(" #{}", number);
  }
}

}  // namespace

const RunSummary* Group::with_seed(int64_t seed) const {
  const auto found = std::ranges::lower_bound(runs, seed, {}, &RunSummary::seed);
  return found != runs.end() && (*found)->seed == seed ? *found : nullptr;
}

std::vector<double> Group::values(double RunSummary::*field) const {
  std::vector<double> result;
  result.reserve(runs.size());
  for (const RunSummary* run : runs) result.push_back(run->*field);
  return result;
}

int64_t Group::count(const std::function<bool(const RunSummary&)>& test) const {
  return std::ranges::count_if(runs, [&](const RunSummary* run) { return test(*run); });
}

bool Group::all(const std::function<bool(const RunSummary&)>& test) const {
  const int64_t passed = count(test);
  return passed > 0 && passed + count(&RunSummary::interrupted) == std::ssize(runs);
}

OptionNames training_options() {
  return {"steps",      "optimizer", "lr",           "warmup", "schedule", "adam_beta1",
          "adam_beta2", "adam_eps",  "weight_decay", "clip",   "train"};
}

Setting without(Setting setting, const OptionNames& names) {
  for (const std::string& name : names) setting.erase(name);
  return setting;
}

OptionNames varying(const std::vector<const Setting*>& settings) {
  std::map<Setting::value_type, size_t> uses;
  for (const Setting* setting : settings) {
    for (const auto& option : *setting) ++uses[option];
  }
  OptionNames names;
  for (const auto& [option, count] : uses) {
    if (count < settings.size()) names.insert(option.first);
  }
  return names;
}

std::vector<Group> group_runs(const std::vector<RunSummary>& runs) {
  std::map<Setting, Group> by_setting;
  for (const RunSummary& run : runs) {
    Group& group = by_setting[run.setting];
    group.label = group.runs.empty() || group.label == run.label ? run.label : "";
    group.runs.push_back(&run);
  }
  std::multimap<decltype(table_order(Group{})), Group> ordered;
  for (auto& [setting, group] : by_setting) {
    std::ranges::sort(group.runs, {}, &RunSummary::seed);
    ordered.emplace(table_order(group), group);
  }
  std::vector<Group> groups;
  for (auto& [order, group] : ordered) {
    group.id = std::ssize(groups);
    groups.push_back(std::move(group));
  }
  for (const Family& family : families(groups, {})) groups[family.groups[0]->id].name = family.name;
  for (const Family& family : families(groups, {"depth", "lr", "steps"})) {
    for (const Group* group : family.groups) groups[group->id].series = family.name;
  }
  OptionNames not_of_the_model = training_options();
  not_of_the_model.insert("depth");
  for (const Family& family : families(groups, not_of_the_model, {})) {
    for (const Group* group : family.groups) groups[group->id].model = family.name;
  }
  return groups;
}

std::vector<Family> families(const std::vector<Group>& groups, const OptionNames& ignored,
                             const OptionNames& in_columns) {
  std::vector<Family> all;
  std::map<Setting, size_t> index;
  for (const Group& group : groups) {
    const auto [place, is_new] =
        index.try_emplace(without(group.first().setting, ignored), all.size());
    if (is_new) all.push_back({place->first, {}, "", group.label});
    Family& family = all[place->second];
    family.groups.push_back(&group);
    if (family.label != group.label) family.label.clear();
  }
  name_families(all, in_columns);
  return all;
}

RowHeads::RowHeads(const std::vector<Group>& groups) {
  std::vector<const Setting*> settings;
  settings.reserve(groups.size());
  for (const Group& group : groups) settings.push_back(&group.first().setting);
  options_ = varying(settings);
  for (const char* option : {"scheme", "depth", "lr", "steps"}) options_.erase(option);
}

Row RowHeads::operator()(const Family& family, const OptionNames& ignored) const {
  const RunSummary& run = family.first();
  Row row;
  row.add("name", family.name)
      .add("label", family.label.empty() ? run.scheme : family.label)
      .add("scheme", run.scheme);
  for (const std::string& option : options_) {
    row.add(option, ignored.contains(option) ? "" : option_value(run, option));
  }
  return row;
}

Row RowHeads::operator()(const Group& group) const {
  const RunSummary& run = group.first();
  Row row = (*this)({{}, {&group}, group.name, group.label}, {});
  row.add("group", group.id)
      .add("series", group.series)
      .add("model", group.model)
      .add("depth", run.depth)
      .add("encoder_blocks", run.encoder_blocks)
      .add("sublayers", run.sublayers)
      .add("steps", run.steps)
      .add("lr", run.lr);
  return row;
}

}  // namespace depthscope::report
