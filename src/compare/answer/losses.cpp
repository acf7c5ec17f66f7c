// Which series do not fail, and how their held-out losses compare.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "compare/answer/answer.hpp"
#include "compare/contrast.hpp"
#include "compare/standing.hpp"

namespace depthscope::compare {
namespace {

constexpr size_t kMostCompared = 4;

bool all_swept(const Groups& groups) {
  return std::ranges::all_of(groups, [](const Group* group) { return group->rates > 1; });
}

bool share_a_rate(const Groups& groups) {
  return std::ranges::all_of(groups, [&](const Group* group) {
    return brief(group->first().lr) == brief(groups.front()->first().lr);
  });
}

// The largest set of those at the greatest depth whose losses can be compared.
Groups rivals_among(const Groups& groups) {
  std::map<std::pair<int64_t, std::string>, Groups> contests;
  for (const Group* group : groups) {
    const std::string contest = loss_standing(*group).contest;
    if (contest.empty() || loss_text(*group).empty()) continue;
    contests[{group->first().depth, contest}].push_back(group);
  }
  if (contests.empty()) return {};
  return std::ranges::max_element(contests, {},
                                  [](const auto& contest) {
                                    return std::tuple(
                                        contest.first.first, contest.second.size(),
                                        contest.second.front()->health() == Health::healthy);
                                  })
      ->second;
}

// Tuning one side's learning rate and not the other's is no comparison. So unless all were tuned,
// each is taken at a rate that all were run at, if there is one.
Groups on_equal_terms(const Evidence& study, const Groups& rivals) {
  if (all_swept(rivals) || share_a_rate(rivals)) return rivals;
  for (const Group* model : rivals) {
    Groups at_its_rate;
    for (const Group* rival : rivals) {
      const auto twin = std::ranges::find_if(study.groups, [&](const Group& group) {
        return group.series == rival->series && group.first().lr == model->first().lr &&
               loss_standing(group).contest == loss_standing(*rival).contest;
      });
      if (twin != study.groups.end()) at_its_rate.push_back(&*twin);
    }
    if (at_its_rate.size() == rivals.size()) return at_its_rate;
  }
  return rivals;
}

std::string ranking(const Evidence& study, const Groups& groups) {
  const Groups at_best = rivals_among(groups);
  if (at_best.empty()) return "";
  Groups rivals = on_equal_terms(study, at_best);
  std::erase_if(rivals, [](const Group* group) { return loss_text(*group).empty(); });
  std::ranges::stable_sort(rivals, {}, [](const Group* group) { return group->trial().loss; });
  const Group& best = *rivals.front();
  const bool is_tuned = all_swept(rivals);
  std::vector<std::string> losses;
  losses.reserve(rivals.size());
  for (const Group* group : rivals) {
    losses.push_back(sentence(
        "{}{}{}{}", loss_text(*group), study.series.size() > 1 ? " for " + group->series : "",
        is_tuned || share_a_rate(rivals) ? "" : " at " + rate_text(*group),
        group->has_failed() ? sentence(" ({})", health_name(group->health())) : ""));
  }
  std::vector<std::string> said{sentence(
      "After {} steps{}, the {} is {}.", best.first().steps,
      is_tuned                                    ? " at the best learning rate"
      : rivals != at_best && share_a_rate(rivals) ? " at " + rate_text(best)
                                                  : "",
      best.first().loss_name,
      losses.size() > kMostCompared ? sentence("between {} and {}", losses.front(), losses.back())
                                    : listed(losses))};
  if (rivals.size() > 1 && study.pairs.deepest.empty()) {
    said.push_back(contrast_text(best, best.series, *rivals[1], rivals[1]->series,
                                 is_tuned ? OptionNames{"lr"} : OptionNames{}));
  }
  return joined(said);
}

// To be healthy is no more than to beat a model that ignores its input.
std::string no_blocks_text(const Groups& healthy) {
  std::vector<std::string> names;
  std::set<std::string> levels;
  for (const Group* group : healthy) {
    const double without_blocks = group->first().number("one_token_loss");
    if (!(group->trial().loss >= without_blocks)) continue;
    names.push_back(group->series);
    levels.insert(brief(without_blocks));
  }
  if (names.empty()) return "";
  const bool is_all = names.size() == healthy.size();
  return sentence("{} trained without beating a model with no blocks{}.",
                  is_all ? (names.size() > 1 ? "They" : "It") : some_of(names),
                  levels.size() == 1 ? ", which could reach " + *levels.begin() : "");
}

// Of the run whose diagnosis lacked most.
std::string gaps_of(const Groups& groups) {
  std::string gaps;
  for (const Group* group : groups) {
    for (const RunSummary* run : group->runs) {
      if (run->account.gaps.size() > gaps.size()) gaps = run->account.gaps;
    }
  }
  return gaps;
}

// "the held-out loss is lower for deepnorm; more seeds are needed to rank sandwich and peri-ln".
std::string directions(const std::vector<Pair>& pairs) {
  const char* const loss = pairs.front().group->first().loss_name;
  const std::array words{sentence("the {} is lower for", loss),
                         sentence("the {} is higher for", loss),
                         std::string("more seeds are needed to rank")};
  // A setting that has several pairs, one for each rate, is told apart by its rate.
  const auto name_of = [&](const Group& group) {
    const auto is_namesake = [&](const Pair& pair) {
      return pair.group->name == group.name && pair.group->first().lr != group.first().lr;
    };
    return group.name +
           (std::ranges::any_of(pairs, is_namesake) ? " at " + brief(group.first().lr) : "");
  };
  std::map<size_t, std::vector<std::string>> names;
  for (const Pair& pair : pairs) {
    const Contrast contrast = contrast_of(*pair.group, *pair.base);
    const size_t word = !contrast.is_settled ? 2 : contrast.difference.mean > 0 ? 1 : 0;
    names[word].push_back(name_of(*pair.group));
  }
  std::vector<std::string> clauses;
  clauses.reserve(names.size());
  for (const auto& [word, those] : names) {
    clauses.push_back(sentence("{} {}", words[word], some_of(those)));
  }
  return joined(clauses, "; ");
}

}  // namespace

void add_what_trains(const Evidence& study, Findings& findings) {
  Groups deepest;
  for (const Series& series : study.series) {
    const Group* const group = series.deepest_trained();
    if (group != nullptr && series.failure == nullptr) deepest.push_back(group);
  }
  if (deepest.empty()) return;
  const bool names_rates = !all_swept(deepest) && !share_a_rate(deepest);
  std::map<std::pair<Health, std::string>, Groups> alike;
  for (const Group* group : deepest) {
    alike[{group->health(), depth_text(*group) + (names_rates ? " and " + rate_text(*group) : "")}]
        .push_back(group);
  }
  // The healthy ones share a finding. The others each need their reason.
  std::map<Health, std::vector<std::string>> clauses;
  std::map<Health, Groups> members;
  for (const auto& [kind, groups] : alike) {
    std::vector<std::string> names;
    for (const Group* group : groups) {
      names.push_back(group->series);
      members[kind.first].push_back(group);
    }
    clauses[kind.first].push_back(sentence("{} {} {} at {}", some_of(names),
                                           names.size() > 1 ? "are" : "is", health_name(kind.first),
                                           kind.second));
  }
  for (auto& [health, parts] : clauses) {
    if (const size_t count = parts.size(); count > kMostCompared) {
      parts.resize(kMostCompared);
      parts.back() = "the table has the others";
    }
    const Group& first = *members[health].front();
    const diagnosis::Account& account = first.worst().account;
    findings.push_back({joined(parts, "; ") + ".",
                        health == Health::healthy
                            ? joined({ranking(study, deepest), no_blocks_text(members[health]),
                                      gaps_of(members[health])})
                            : joined({members[health].size() > 1 ? "For " + first.series + ":" : "",
                                      account.evidence, account.advice})});
  }
}

void add_baseline_differences(const Evidence& study, Findings& findings) {
  std::vector<std::string> said;
  const auto& pairs = study.pairs.deepest;
  const OptionNames told = study.pairs.deepest_are_tuned ? OptionNames{"lr"} : OptionNames{};
  for (size_t i = 0; i < std::min(pairs.size(), kMostCompared); ++i) {
    const auto& [group, base, base_name] = pairs[i];
    const bool has_one_name = group->name == base->name;
    const std::string name = has_one_name ? sentence("{} at {} and {}", group->name,
                                                     depth_text(*group), rate_text(*group))
                                          : group->name;
    said.push_back(sentence("The {} is {} for {} and {} for {}.", group->first().loss_name,
                            loss_text(*group), name, loss_text(*base), base_name));
    std::string contrast = contrast_text(*group, name, *base, base_name, told);
    if (std::ranges::count(said, contrast) == 0) said.push_back(std::move(contrast));
  }
  if (said.empty()) return;
  findings.push_back({sentence("At {}{}, against the baseline {}, {}.", depth_text(*pairs[0].group),
                               told.empty() ? "" : " and the best learning rates",
                               study.pairs.baseline, directions(pairs)),
                      joined(said),
                      {"differences"}});
}

void add_trends(const Evidence& study, Findings& findings) {
  if (study.against == "depth" || study.against == "lr") return;
  size_t count = 0;
  OptionNames ignored = options_behind(study.against);
  ignored.insert("lr");
  for (const Family& curve : families(study.groups, ignored)) {
    Groups known = curve.groups;
    std::erase_if(known, [](const Group* group) {
      return !group->best_rate || std::isnan(group->x) || loss_text(*group).empty();
    });
    if (known.size() < 2 || ++count > kMostCompared) continue;
    const auto [low, high] = std::ranges::minmax(known, {}, &Group::x);
    const auto named = [&](const Group* group) {
      return sentence("{}={}", study.against, group->x);
    };
    findings.push_back(
        {sentence("As {} goes from {} to {}, the {} of {} goes from {} to {}.",
                  study.against == kParameters ? "the number of parameters" : study.against, low->x,
                  high->x, low->first().loss_name, low->curve, loss_text(*low), loss_text(*high)),
         contrast_text(*low, named(low), *high, named(high),
                       all_swept({low, high}) ? ignored : options_behind(study.against)),
         {study.against + "-eval_loss"}});
  }
}

}  // namespace depthscope::compare
