// What happened to each run, to each group of seeds, and to each series as it gets deeper.
#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "compare/standing.hpp"
#include "compare/tables/tables.hpp"

namespace depthscope::compare {
namespace {

using Measures = std::vector<std::pair<Column, double RunSummary::*>>;

Measures measures(const std::vector<Group>& groups) {
  Measures all{{column::final_loss, &RunSummary::final_loss},
               {column::eval_loss, &RunSummary::eval_loss},
               {column::eval_accuracy, &RunSummary::eval_accuracy},
               {column::spikes, &RunSummary::spikes},
               {column::variance_growth, &RunSummary::variance_growth},
               {column::gradient_ratio, &RunSummary::gradient_ratio},
               {column::model_update, &RunSummary::model_update},
               {column::token_similarity, &RunSummary::token_similarity},
               {column::total_turn, &RunSummary::total_turn},
               {column::seconds_per_step, &RunSummary::seconds_per_step},
               {column::peak_attention_logit, &RunSummary::peak_attention_logit}};
  if (std::ranges::any_of(groups, [](const Group& g) { return g.first().encoder_blocks > 0; })) {
    all.emplace_back(column::encoder_variance_growth, &RunSummary::encoder_variance_growth);
    all.emplace_back(column::encoder_gradient_ratio, &RunSummary::encoder_gradient_ratio);
  }
  return all;
}

void add_diagnosis(Row& row, const RunSummary& run, const std::string& warnings) {
  row.add(column::diagnosis, health_name(run.diagnosis.health()))
      .add(column::rule, rule_name(run.diagnosis.rule))
      .add(column::reason, run.account.reason())
      .add(column::advice, run.account.flags)
      .add(column::signs, run.account.signs)
      .add(column::warnings, warnings);
  add_onset(row, run);
  row.add(column::parent, run.parent_name());
}

// "slow", or "2 healthy, 1 dead".
std::string outcome_of(const Group& group) {
  std::vector<std::string> parts;
  const auto add = [&](int64_t count, const char* word) {
    if (count == std::ssize(group.runs)) parts.emplace_back(word);
    if (count > 0 && count < std::ssize(group.runs))
      parts.push_back(sentence("{} {}", count, word));
  };
  for (const Health health : diagnosis::kHealths) add(group.count(health), health_name(health));
  add(group.count(&RunSummary::interrupted), "interrupted");
  if (group.past_limit) parts.emplace_back("past the limit");
  if (group.first().sees_future) parts.emplace_back("sees future tokens");
  return joined(parts, ", ");
}

}  // namespace

void add_onset(Row& row, const RunSummary& run) {
  const std::optional<diagnosis::Onset>& onset = run.diagnosis.onset;
  row.add(column::onset_step, onset ? double(onset->step) : kNone)
      .add(column::onset_block, onset ? onset->block : kNone)
      .add(column::onset_layer,
           onset && onset->departure.layer >= 0 ? onset->departure.layer : kNone)
      .add(column::onset_matrix, onset ? onset->matrix : "")
      .add(column::onset, run.account.onset);
}

Table group_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  const Measures columns = measures(groups);
  Table table;
  for (const Group& group : groups) {
    Row row = head(group);
    row.add_flag(column::best_rate, group.best_rate).add(column::runs, std::ssize(group.runs));
    for (const char* verdict :
         {"trained", "stalled", "collapsed", "diverged", "probe", "interrupted"}) {
      row.add(verdict, group.count([&](const RunSummary& run) { return run.verdict == verdict; }));
    }
    row.add(column::beat_one_token, group.count(&RunSummary::beat_one_token))
        .add(column::nearly_identity, group.count(&RunSummary::nearly_identity))
        .add_flag(column::sees_future, group.first().sees_future);
    for (const auto& [column, field] : columns) row.add_mean(column, group.values(field));
    for (const Column& level :
         {column::baseline_loss, column::one_token_loss, column::floor_loss}) {
      row.add(level, group.first().number(level.name));
    }
    add_diagnosis(row, group.worst(), group.warnings());
    for (const Health health : diagnosis::kHealths)
      row.add(health_name(health), group.count(health));
    row.add(column::outcome, outcome_of(group))
        .add_flag(column::past_limit, group.past_limit)
        .add(column::parameters, group.first().number(column::parameters.name))
        .add(column::x, group.x)
        .add(column::curve, group.curve)
        .add_flag(column::is_pretrained, group.first().is_pretrained())
        .add_flag(column::classifies, group.first().classifies());
    table.push_back(std::move(row));
  }
  return table;
}

Table run_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  const Measures columns = measures(groups);
  Table table;
  for (const Group& group : groups) {
    for (const RunSummary* run : group.runs) {
      Row row = head(group);
      row.add(column::seed, run->seed)
          .add(column::verdict, run->verdict)
          .add_flag(column::beat_one_token, run->beat_one_token())
          .add_flag(column::nearly_identity, run->nearly_identity())
          .add(column::initial_loss, run->initial_loss);
      for (const auto& [column, field] : columns) row.add(column, run->*field);
      row.add(column::evidence, run->judged() && !run->healthy() ? run->account.first_sign : "")
          .add(column::events, run->account.events)
          .add(column::run, run->path.stem().string())
          .add(column::file, run->path.string());
      for (const Column& attribute : {column::version, column::isa, column::command}) {
        row.add(attribute, run->text(attribute.name));
      }
      add_diagnosis(row, *run, run->account.warnings);
      table.push_back(std::move(row));
    }
  }
  return table;
}

// A depth is stable if it is so at some rate. Of its runs, the longest count.
void add_depth_limit(Row& row, const Family& family) {
  std::map<std::pair<double, double>, const Group*> longest;  // by depth and rate
  for (const Group* group : family.groups) {
    if (!group->is_judged()) continue;
    longest[{group->first().depth, group->first().lr}] = group;  // the steps rise
  }
  std::map<double, Health> best;
  for (const auto& [place, group] : longest) {
    const Health health = group->health();
    Health& so_far = best.try_emplace(place.first, health).first->second;
    so_far = std::min(so_far, health);
  }
  Trials trials;
  for (const auto& [depth, health] : best) trials[depth].stable = !is_failure(health);
  const Bracket limit = deepest_stable(trials);
  const auto name_at = [&](double depth) {
    return std::isnan(depth) ? "" : health_name(best[depth]);
  };
  row.add(column::deepest_stable, limit.at)
      .add(column::stable_diagnosis, name_at(limit.at))
      .add(column::failing_depth, limit.above)
      .add(column::failing_diagnosis, name_at(limit.above));
}

Table deepest_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  const OptionNames ignored{"depth", "lr", "steps"};
  Table table;
  for (const Family& family : families(groups, ignored)) {
    const auto deepest = [&](const auto& test) {
      double depth = kNone;
      for (const Group* group : family.groups) {
        if (test(*group)) depth = std::fmax(depth, static_cast<double>(group->first().depth));
      }
      return depth;
    };
    const double tried =
        deepest([](const Group& group) { return group.count(&RunSummary::judged) > 0; });
    if (std::isnan(tried)) continue;
    const double trained =
        deepest([](const Group& group) { return group.all(&RunSummary::healthy); });
    const double with_a_seed =
        deepest([](const Group& group) { return group.count(&RunSummary::healthy) > 0; });
    const double beat =
        deepest([](const Group& group) { return group.all(&RunSummary::beat_one_token); });
    Row row = head(family, ignored);
    row.add(column::deepest_trained, trained)
        .add(column::deepest_any_seed, with_a_seed)
        .add(column::deepest_beat_one_token, beat)
        .add(column::deepest_tried, tried);
    add_depth_limit(row, family);
    row.standing = depth_standing(family, tried);
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::compare
