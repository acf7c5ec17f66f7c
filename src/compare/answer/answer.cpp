#include "compare/answer/answer.hpp"

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "compare/sweep.hpp"
#include "stats/verdict.hpp"

namespace depthscope::compare {
namespace {

using Named = std::vector<std::pair<double, std::string>>;

void add_released_models(const Evidence& study, Findings& findings) {
  int number = 0;
  for (const Row& model : study.tables.at("pretrained")) {
    const std::string& altered = model.text(column::alterations);
    const RunSummary& run = study.groups[size_t(model.number(column::group))].worst();
    findings.push_back(
        {sentence("{}, {} has a loss of {}{}{}.",
                  altered.empty() ? "As released" : "Altered by " + altered,
                  model.text(column::title), model.number(column::loss),
                  diagnosis::baseline_clause(run.number("baseline_loss")),
                  run.text("task") == "images"
                      ? sentence(", and an accuracy of {}", percent(model.number(column::accuracy)))
                      : ""),
         joined({run.steps == 0 ? run.account.evidence : "", model.text(column::on_activations),
                 model.text(column::on_attention), model.text(column::on_blocks),
                 model.text(column::on_initialisation)}),
         {sentence("pretrained-{}", number++)}});
  }
}

// Of the sweeps at the greatest depth, each series' longest.
std::vector<Sweep> deepest_sweeps(const Evidence& study) {
  std::vector<Sweep> sweeps;
  for (const Family& family : families(study.groups, {"lr"})) {
    const Sweep sweep(family);
    if (!sweep.has_answers() || std::isnan(sweep.limit.at)) continue;
    const int64_t depth = family.first().depth;
    if (!sweeps.empty() && depth < sweeps.back().rates[0]->first().depth) continue;
    std::erase_if(sweeps, [&](const Sweep& other) {
      return other.rates[0]->first().depth < depth ||
             other.rates[0]->series == sweep.rates[0]->series;
    });
    sweeps.push_back(sweep);
  }
  return sweeps;
}

void add_learning_rates(const Evidence& study, Findings& findings) {
  const std::vector<Sweep> sweeps = deepest_sweeps(study);
  if (sweeps.empty()) return;
  Named best, limits;
  std::vector<std::string> at_edge, unlimited, figures{"rates", "stability-map"};
  std::string why;
  bool has_trained = false;
  for (const Sweep& sweep : sweeps) {
    const std::string& name = sweep.rates[0]->series;
    if (const Group* group = sweep.at(sweep.best.at); group != nullptr && !group->has_failed()) {
      best.emplace_back(sweep.best.at, name);
      has_trained |= group->health() == Health::healthy;
      if (!group->edge.empty()) at_edge.push_back(name);
    }
    const Group* const past = sweep.at(sweep.limit.above);
    if (past == nullptr) {
      unlimited.push_back(name);
      continue;
    }
    limits.emplace_back(sweep.limit.at, name);
    if (!why.empty()) continue;
    why = sentence("At {}, {} is {}. {}", sweep.limit.above, name,
                   past->has_failed()
                       ? sentence("{}{}", health_name(past->health()), seeds_clause(*past))
                       : "past the limit",
                   sweep.why_past_the_limit());
    if (past->worst().diagnosis.find(diagnosis::SignKind::attention_logits) != nullptr) {
      figures.emplace_back("unstable-attention_max_logit");
    }
    figures.emplace_back("unstable-loss");
    figures.emplace_back("onset");
  }
  // A single sweep is named once at most, in the conclusion.
  const bool is_alone = sweeps.size() == 1;
  const auto values = [&](const Named& all) {
    return is_alone ? brief(all[0].first) : each_of(all);
  };
  const auto whose = [&](const auto& names) { return is_alone ? "" : " for " + some_of(names); };
  std::vector<std::string> said;
  if (!best.empty() && !has_trained)
    said.emplace_back("No run has trained yet, so this may change.");
  if (!at_edge.empty()) {
    said.push_back(sentence("That is the edge of the grid{}, so a better one may lie beyond.",
                            whose(at_edge)));
  }
  if (!limits.empty()) said.push_back(sentence("The largest stable one is {}.", values(limits)));
  if (!unlimited.empty()) said.push_back(sentence("No higher one failed{}.", whose(unlimited)));
  said.push_back(why);
  findings.push_back(
      {sentence("At {} {}.", depth_text(*sweeps[0].rates[0]),
                best.empty() ? "no run learnt anything, so there is no best learning rate"
                             : "the best learning rate is " +
                                   (study.series.size() == 1 ? values(best) : each_of(best))),
       joined(said), figures});
}

// The signs of runs that have not failed, where the rest of the answer has not given them.
void add_warnings(const Evidence& study, Findings& findings) {
  constexpr size_t kMostWarned = 3;
  std::vector<std::string> names, said, figures;
  for (const Series& series : study.series) {
    const Group* const group = series.failure != nullptr ? nullptr : series.depths.back();
    const std::string warnings = group != nullptr ? group->warnings() : "";
    if (warnings.empty() || (!group->is_judged() && group->first().is_pretrained())) continue;
    if (group->is_judged() && group->health() != Health::healthy) continue;
    names.push_back(group->series);
    if (said.size() == kMostWarned) continue;
    said.push_back(sentence("In {} at {}, {}.", group->series, depth_text(*group), warnings));
    for (const RunSummary* run : group->runs) {
      if (std::ranges::none_of(run->diagnosis.signs, diagnosis::is_of_router)) continue;
      said.back() = joined({said.back(), run->account.advice});
      figures = {"layers-router_collapse-last", "layers-expert_dead_share-last"};
      break;
    }
  }
  if (names.empty()) return;
  findings.push_back(
      {sentence("{} {} warning signs.", some_of(names), names.size() > 1 ? "show" : "shows"),
       joined(said), figures});
}

void add_rounding(const Evidence& study, Findings& findings) {
  std::vector<std::string> names;
  const Row* worst = nullptr;
  double largest_error = kNone;
  for (const Row& row : study.tables.at("rounding")) {
    if (row.number(column::best_rate) == 0) continue;
    largest_error = std::fmax(largest_error, row.number(column::rounding_error));
    if (row.text(column::finding).empty() || row.number(column::measured) == 0) continue;
    if (std::ranges::count(names, row.text(column::name)) == 0)
      names.push_back(row.text(column::name));
    if (worst == nullptr || row.number(column::depth) >= worst->number(column::depth)) worst = &row;
  }
  if (worst != nullptr) {
    findings.push_back(
        {sentence("Rounding to 16 bits matters for {}.", some_of(names, 4)),
         sentence("In {} at {}, {}.", worst->text(column::name),
                  depth_text(study.groups[size_t(worst->number(column::group))]),
                  worst->text(column::finding)),
         {"layers-residual_unchanged", "layers-rounding_error", "steps-loss_scale"}});
  } else if (!std::isnan(largest_error)) {
    findings.push_back(
        {"Rounding to 16 bits loses little here.",
         sentence("It changes the last sublayer's output by at most {}.", percent(largest_error))});
  }
}

// Of a study in which no run is long enough to judge.
void add_probes(const Evidence& study, Findings& findings) {
  if (std::ranges::any_of(study.groups, &Group::is_judged)) return;
  std::map<int64_t, Groups> by_depth;
  for (const Series& series : study.series) {
    const Group* const group = series.depths.back();
    if (series.failure == nullptr && !group->first().is_pretrained()) {
      by_depth[group->first().depth].push_back(group);
    }
  }
  if (by_depth.empty()) return;
  const Groups& deepest = by_depth.rbegin()->second;
  std::vector<std::string> names;
  Named growth;
  for (const Group* group : deepest) {
    names.push_back(group->series);
    const double factor = geometric_mean(group->values(&RunSummary::variance_growth)).mean;
    if (factor > 0) growth.emplace_back(factor, group->series);
  }
  findings.push_back(
      {sentence("At {}, {} {} not dead or unstable from the start.", depth_text(*deepest.front()),
                some_of(names), names.size() > 1 ? "are" : "is"),
       joined({growth.empty()
                   ? ""
                   : "From the first sublayer to the last, the residual stream's variance "
                     "is multiplied by " +
                         each_of(growth) + ".",
               sentence("Only a run of at least {} steps can tell whether a model trains.",
                        stats::kStepsToJudge)}),
       {"layers-token_similarity", "layers-stream_grad_norm", "layers-stream_variance"}});
}

}  // namespace

Findings answer(const Evidence& study) {
  Findings findings;
  for (const auto add : {add_released_models, add_failures, add_branches, add_what_trains,
                         add_probes, add_baseline_differences, add_trends, add_learning_rates,
                         add_gains, add_warnings, add_rounding}) {
    add(study, findings);
  }
  return findings;
}

}  // namespace depthscope::compare
