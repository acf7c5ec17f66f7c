// Differences from a baseline, paired by seed.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/names.hpp"
#include "compare/contrast.hpp"
#include "compare/option_values.hpp"
#include "compare/standing.hpp"
#include "compare/tables/tables.hpp"
#include "options/run_spec.hpp"
#include "options/study.hpp"

namespace depthscope::compare {
namespace {

bool is_constant(const std::string& option) { return option.starts_with("set."); }

Groups where(Groups groups, const std::function<bool(const Group&)>& test) {
  std::erase_if(groups, [&](const Group* group) { return !test(*group); });
  return groups;
}

// The groups with that label, or else of that scheme; without --set, if there are such.
Groups named_groups(const Groups& all, const std::string& name) {
  Groups found = where(all, [&](const Group& group) { return group.label == name; });
  if (!found.empty() && !name.empty()) return found;
  found = where(all, [&](const Group& g) { return folded(g.first().scheme) == folded(name); });
  if (found.empty()) {
    std::set<std::string> known;
    for (const Group* group : all) known.insert({group->first().scheme, group->label});
    known.erase("");
    throw InputError(fmt::format(
        "--baseline '{}' must be OPTION=VALUE, or one of these runs' schemes and labels ({}){}",
        name, fmt::join(known, ", "), did_you_mean(name, {known.begin(), known.end()})));
  }
  const Groups plain = where(found, [](const Group& group) {
    return std::ranges::none_of(group.first().setting,
                                [](const auto& option) { return is_constant(option.first); });
  });
  return plain.empty() ? found : plain;
}

// The groups in which an option has that value. A data file goes by its name.
Groups groups_with(const Groups& all, const std::string& key, const std::string& typed) {
  const options::Option* option = options::find_option(key);
  const std::string origin = "--baseline " + (option != nullptr ? option->flag() : key);
  const bool is_default = folded(typed) == options::kDefault;
  const bool is_file = option != nullptr && option->domain.type == options::Domain::Type::path;
  std::string wanted = is_file ? std::filesystem::path(typed).filename().string() : typed;
  if (!is_default && !is_file) {
    wanted = option != nullptr ? canonical(option->domain, typed, origin)
                               : options::constant_as_given(typed);
  }
  std::vector<std::string> known;
  const Groups found = where(all, [&](const Group& group) {
    std::string value = value_in_effect(group.first(), key);
    if (value.empty()) return false;
    if (is_file) value.erase(std::min(value.rfind('#'), value.size()));
    if (std::ranges::count(known, value) == 0) known.push_back(value);
    return is_default ? !group.first().setting.contains(key) : value == wanted;
  });
  if (!found.empty()) return found;
  if (known.empty()) throw InputError(origin + " has no effect on any of these runs");
  throw InputError(
      fmt::format("{} is '{}', but these runs have {}", origin, typed, fmt::join(known, ", ")));
}

struct Baseline {
  Groups groups;
  std::string option = {};  // by which they were chosen, if not by a label or scheme
};

Baseline find_baseline(const Groups& all, const std::vector<RunSummary>& runs,
                       const std::string& typed) {
  const size_t equals = typed.find('=');
  const bool is_label = std::ranges::count(all, typed, &Group::label) > 0;
  if (equals == std::string::npos || is_label) return {named_groups(all, typed)};
  const std::string value(trimmed(typed.substr(equals + 1)));
  const auto key = setting_key(std::string(trimmed(typed.substr(0, equals))), runs);
  if (!key || *key == "scheme") return {named_groups(all, key ? value : typed)};
  if (is_left_out_of_settings(*key)) {
    throw InputError(
        fmt::format("--baseline {}: runs that differ only in {} form one group", typed, *key));
  }
  return {groups_with(all, *key, value), *key};
}

// Finds a group's counterparts among the baseline's groups.
class Matcher {
 public:
  Matcher(const Groups& baseline, std::string option, OptionNames ignored)
      : option_(std::move(option)), ignored_(std::move(ignored)) {
    std::vector<const Setting*> settings;
    for (const Group* group : baseline) settings.push_back(&group->first().setting);
    swept_ = varying(settings);
    swept_.insert("depth");
    std::erase_if(swept_, [&](const std::string& name) {
      return is_compared(name) || ignored_.contains(name) ||
             (!option_.empty() && may_be_idle(name));
    });
    for (const Group* group : baseline) by_sweep_[sweep_of(*group)].push_back(group);
  }

  OptionNames differences(const Group& group, const Group& base) const {
    OptionNames options = compare::differences(group, base);
    for (const std::string& option : ignored_) options.erase(option);
    return options;
  }

  // They agree in depth and in whatever the baseline sweeps, and differ in as little as possible:
  // only in the baseline's option and what has no effect on one side, or else only in the scheme
  // and its constants, unless labels say that more is meant to differ.
  Groups counterparts(const Group& group) const {
    const auto candidates = by_sweep_.find(sweep_of(group));
    if (candidates == by_sweep_.end()) return {};
    std::map<size_t, Groups> by_distance;
    for (const Group* base : candidates->second) {
      const OptionNames options = differences(group, *base);
      const bool same_otherwise = std::ranges::all_of(options, [&](const std::string& name) {
        const bool idle = may_be_idle(name) && (value_in_effect(group.first(), name).empty() ||
                                                value_in_effect(base->first(), name).empty());
        return is_compared(name) || (!option_.empty() && idle);
      });
      if (!same_otherwise && (group.label == base->label || !option_.empty())) continue;
      // A baseline of the same scheme is nearer than any of another.
      by_distance[options.contains("scheme") ? kOtherScheme + options.size() : options.size()]
          .push_back(base);
    }
    return by_distance.empty() ? Groups{} : by_distance.begin()->second;
  }

 private:
  static constexpr size_t kOtherScheme = 1000;

  bool is_compared(const std::string& name) const {
    return option_.empty() ? name == "scheme" || is_constant(name) : name == option_;
  }

  static bool may_be_idle(const std::string& name) {
    const options::Option* option = options::find_option(name);
    return option != nullptr && option->has_effect != nullptr;
  }

  Setting sweep_of(const Group& group) const {
    Setting setting = group.first().setting;
    std::erase_if(setting, [&](const auto& option) { return !swept_.contains(option.first); });
    return setting;
  }

  std::string option_;
  OptionNames ignored_;
  OptionNames swept_;
  std::map<Setting, Groups> by_sweep_;
};

void add_differences(Row& row, const Group& group, const Group& base) {
  std::vector<std::pair<const RunSummary*, const RunSummary*>> pairs;
  int64_t diverged = 0;
  int64_t interrupted = 0;
  for (const RunSummary* run : group.runs) {
    const RunSummary* other = base.with_seed(run->seed);
    if (other == nullptr) continue;
    pairs.emplace_back(run, other);
    if (run->diverged() || other->diverged()) {
      ++diverged;
    } else if (!run->has_final_loss() || !other->has_final_loss()) {
      ++interrupted;
    }
  }
  row.add(column::pairs, std::ssize(pairs))
      .add(column::lost_to_divergence, diverged)
      .add(column::lost_to_interruption, interrupted)
      .add(column::diverged, group.count(&RunSummary::diverged))
      .add(column::baseline_diverged, base.count(&RunSummary::diverged));

  const auto paired = [&](double RunSummary::*field, const auto& combine) {
    std::vector<double> values;
    values.reserve(pairs.size());
    for (const auto& [run, other] : pairs) values.push_back(combine(run->*field, other->*field));
    return values;
  };
  const Contrast contrast = contrast_of(group, base);
  row.add_mean(column::final_loss_difference, paired(&RunSummary::final_loss, std::minus()))
      .add_mean(column::eval_loss_difference, paired(&RunSummary::eval_loss, std::minus()))
      .add(column::seeds_needed, contrast.seeds_needed)
      .add(column::parameters, group.first().number(column::parameters.name))
      .add(column::baseline_parameters, base.first().number(column::parameters.name));
  for (const auto& [column, field] :
       {std::pair(column::variance_growth_factor, &RunSummary::variance_growth),
        {column::gradient_ratio_factor, &RunSummary::gradient_ratio},
        {column::model_update_factor, &RunSummary::model_update},
        {column::seconds_per_step_factor, &RunSummary::seconds_per_step}}) {
    row.add_mean(column, paired(field, std::divides()));
  }
}

std::vector<Pair> deepest_of(std::vector<Pair> pairs) {
  std::erase_if(pairs, [](const Pair& pair) {
    return contrast_of(*pair.group, *pair.base).difference.count == 0;
  });
  int64_t depth = 0;
  for (const Pair& pair : pairs) depth = std::max(depth, pair.group->first().depth);
  std::erase_if(pairs, [&](const Pair& pair) { return pair.group->first().depth < depth; });
  return pairs;
}

}  // namespace

Pairs pair_tables(const std::vector<Group>& groups, const std::vector<RunSummary>& runs,
                  const std::string& baseline) {
  Groups all;
  for (const Group& group : groups) all.push_back(&group);
  const Baseline chosen = find_baseline(all, runs, baseline);
  const Groups& bases = chosen.groups;
  // A group's name leaves these out.
  const bool unnamed =
      chosen.option == "depth" || chosen.option == "lr" || chosen.option == "steps";
  const Groups others =
      where(all, [&](const Group& group) { return !std::ranges::binary_search(bases, &group); });

  const RowHeads head(groups);
  const auto pair_row = [&](const Matcher& matcher, const Group& group, const Group& base,
                            std::vector<Pair>& made) {
    made.push_back({&group, &base, unnamed ? base.name + ", " + baseline : base.name});
    Row row = head(group);
    row.add(column::baseline, made.back().base_name)
        .add(column::baseline_group, base.id)
        .add(column::baseline_lr, base.first().lr)
        .add(column::differs, fmt::to_string(fmt::join(matcher.differences(group, base), " ")));
    add_differences(row, group, base);
    row.standing = difference_standing(group, base);
    return row;
  };

  Pairs pairs;
  pairs.baseline = baseline;
  std::vector<Pair> as_run, at_best;
  const Matcher by_setting(bases, chosen.option, {});
  const Matcher by_best_rate(where(bases, &Group::best_rate), chosen.option, {"lr"});
  for (const Group* group : others) {
    const Groups counterparts = by_setting.counterparts(*group);
    if (counterparts.empty()) ++pairs.unmatched;
    for (const Group* base : counterparts) {
      pairs.by_setting.push_back(pair_row(by_setting, *group, *base, as_run));
    }
    if (!group->best_rate || chosen.option == "lr") continue;
    for (const Group* base : by_best_rate.counterparts(*group)) {
      if (group->rates < 2 && base->rates < 2) continue;
      pairs.at_best_rates.push_back(pair_row(by_best_rate, *group, *base, at_best)
                                        .add(column::edge, group->edge)
                                        .add(column::baseline_edge, base->edge));
    }
  }
  // The answer does not set a tuned side against one that was run at a single rate.
  std::erase_if(at_best,
                [](const Pair& pair) { return pair.group->rates < 2 || pair.base->rates < 2; });
  pairs.deepest_are_tuned = !at_best.empty();
  pairs.deepest = deepest_of(at_best.empty() ? as_run : at_best);
  return pairs;
}

}  // namespace depthscope::compare
