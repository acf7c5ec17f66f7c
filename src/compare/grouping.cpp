#include "compare/grouping.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "compare/option_values.hpp"
#include "compare/standing.hpp"
#include "options/option.hpp"

namespace depthscope::compare {
namespace {

OptionNames varying_between(const std::vector<Group>& groups) {
  std::vector<const Setting*> settings;
  settings.reserve(groups.size());
  for (const Group& group : groups) settings.push_back(&group.first().setting);
  OptionNames options = varying(settings);
  for (const char* option : {"scheme", "depth", "lr", "steps"}) options.erase(option);
  return options;
}

// A number sorts by its value and a choice as the help lists it, whether or not it is the default.
// A scheme's own constant comes before those that were set.
std::pair<double, std::string> value_order(const RunSummary& run, const std::string& name) {
  const options::Option* option = options::find_option(name);
  if (option == nullptr && !run.setting.contains(name)) return {-HUGE_VAL, ""};
  const std::string value = value_in_effect(run, name);
  if (const double number = option_number(run, name); !std::isnan(number)) return {number, ""};
  if (option == nullptr || value.empty()) return {value.empty() ? -HUGE_VAL : HUGE_VAL, value};
  const std::vector<std::string>& choices = option->domain.choices;
  return {std::ranges::find(choices, value) - choices.begin(), value};
}

// The core schemes come first.
auto table_order(const Group& group, const OptionNames& varied) {
  const RunSummary& run = group.first();
  const std::vector<std::string> core{"post-ln", "pre-ln", "deepnorm", "deepnorm-skip"};
  std::vector<std::pair<double, std::string>> options;
  auto constants = options;
  for (const std::string& name : varied) {
    // It would part a series by depth where it only follows that.
    const bool follows_depth = name == "encoder_depth" && !run.setting.contains(name);
    (name.starts_with("set.") ? constants : options)
        .push_back(follows_depth ? std::pair(HUGE_VAL, std::string()) : value_order(run, name));
  }
  return std::tuple(std::ranges::find(core, run.scheme) - core.begin(), run.scheme, options,
                    constants, run.depth, run.steps, std::isnan(run.lr) ? 0 : run.lr);
}

// "deepnorm", "deepnorm / alpha=1", "warm-up" or "post-ln / warm-up width=32".
std::string family_name(const Family& family, const OptionNames& options) {
  std::string detail = family.label;
  for (const std::string& option : options) {
    const std::string value = option == "scheme" ? "" : option_value(family.first(), option);
    const auto is_name_of = [&](const char* model) {
      return options.contains(model) && option_value(family.first(), model) == value;
    };
    const bool is_own_tokenizer =
        option == "tokenizer" && (is_name_of("pretrained") || is_name_of("config"));
    if (value.empty() || is_own_tokenizer) continue;
    const bool has_own_name = option == "set.alpha" || option == "set.beta" ||
                              (option.starts_with("set.") && family.first().header.is_watched());
    detail += fmt::format("{}{}={}", detail.empty() ? "" : " ", option.substr(has_own_name ? 4 : 0),
                          value);
  }
  if (!family.label.empty() && !options.contains("scheme")) return detail;
  return family.first().scheme + (detail.empty() ? "" : " / " + detail);
}

}  // namespace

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

int64_t Group::count(Health health) const {
  return count([&](const RunSummary& run) {
    return !run.interrupted() && run.diagnosis.health() == health;
  });
}

std::string Group::warnings() const {
  for (const RunSummary* run : runs) {
    if (!run->account.warnings.empty()) return run->account.warnings;
  }
  return "";
}

bool Group::all(const std::function<bool(const RunSummary&)>& test) const {
  const int64_t passed = count(test);
  return passed > 0 && passed + count(&RunSummary::interrupted) == std::ssize(runs);
}

const RunSummary& Group::worst() const {
  return **std::ranges::max_element(runs, {}, [](const RunSummary* run) {
    return std::pair(!run->interrupted(), run->diagnosis.health());
  });
}

Trial Group::trial() const {
  std::vector<double> losses;
  losses.reserve(runs.size());
  for (const RunSummary* run : runs) losses.push_back(run->ranking_loss());
  const double loss = arithmetic_mean(losses).mean;
  return {count(&RunSummary::has_final_loss) == 0 ? kNone : loss, all(&RunSummary::stable),
          count(&RunSummary::trained) > 0, count(&RunSummary::learnt) > 0,
          first().number("baseline_loss") - loss};
}

OptionNames training_options() {
  return {"steps",
          "optimizer",
          "lr",
          "warmup",
          "schedule",
          "decay_fraction",
          "min_lr_ratio",
          "momentum",
          "muon_scale",
          "adam_beta1",
          "adam_beta2",
          "adam_eps",
          "weight_decay",
          "independent_weight_decay",
          "clip",
          "train",
          "loss_scale_window"};
}

OptionNames options_behind(const std::string& against) {
  if (against != kParameters) return {against};
  return {"width",           "ffn",           "heads",       "kv_heads",        "head_size",
          "expert_ffn",      "shared_expert", "mixer_heads", "mixer_key_heads", "mixer_head_size",
          "mixer_value_size"};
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

std::vector<Group> group_runs(std::span<const RunSummary> runs) {
  std::map<Setting, Group> by_setting;
  for (const RunSummary& run : runs) {
    Group& group = by_setting[run.setting];
    group.label = group.runs.empty() || group.label == run.label ? run.label : "";
    group.runs.push_back(&run);
  }
  std::vector<Group> groups;
  groups.reserve(by_setting.size());
  for (auto& [setting, group] : by_setting) {
    std::ranges::sort(group.runs, {}, &RunSummary::seed);
    groups.push_back(std::move(group));
  }
  const OptionNames varied = varying_between(groups);
  std::multimap<decltype(table_order(Group{}, varied)), Group> ordered;
  for (const Group& group : groups) ordered.emplace(table_order(group, varied), group);
  groups.clear();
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

void set_axis(std::vector<Group>& groups, const std::string& option) {
  OptionNames ignored = options_behind(option);
  ignored.insert("lr");
  for (const Family& family : families(groups, ignored, ignored)) {
    for (const Group* group : family.groups) {
      groups[group->id].x = option == kParameters ? group->first().number(option)
                                                  : option_number(group->first(), option);
      groups[group->id].curve = family.name;
    }
  }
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

RowHeads::RowHeads(const std::vector<Group>& groups) : options_(varying_between(groups)) {
  if (std::ranges::any_of(groups, [](const Group& group) { return group.first().is_proxy(); })) {
    options_.insert({"proxy_width", "width"});
  }
}

Row RowHeads::operator()(const Family& family, const OptionNames& ignored) const {
  const RunSummary& run = family.first();
  Row row;
  row.add(column::name, family.name)
      .add(column::label, family.label.empty() ? run.scheme : family.label)
      .add(column::scheme, run.scheme);
  for (const std::string& option : options_) {
    row.add(option, ignored.contains(option) ? "" : option_value(run, option));
  }
  return row;
}

Row RowHeads::operator()(const Group& group) const {
  const RunSummary& run = group.first();
  Row row = (*this)({{}, {&group}, group.name, group.label}, {});
  row.add(column::group, group.id)
      .add(column::series, group.series)
      .add(column::model, group.model)
      .add(column::depth, run.depth)
      .add(column::encoder_blocks, run.encoder_blocks)
      .add(column::sublayers, run.sublayers)
      .add(column::steps, run.steps)
      .add(column::lr, run.lr);
  row.standing = loss_standing(group);
  return row;
}

}  // namespace depthscope::compare
