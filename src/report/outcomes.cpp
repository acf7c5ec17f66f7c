// What happened to each run, to each group of seeds, and to each series as it gets deeper.
#include <algorithm>
#include <cmath>

#include "report/analyses.hpp"
#include "report/standing.hpp"

namespace depthscope::report {
namespace {

struct Measure {
  const char* column;
  double RunSummary::*field;
  Estimate (*mean)(std::span<const double>);
};

std::vector<Measure> measures(const std::vector<Group>& groups) {
  std::vector<Measure> all{
      {"final_loss", &RunSummary::final_loss, arithmetic_mean},
      {"eval_loss", &RunSummary::eval_loss, arithmetic_mean},
      {"spikes", &RunSummary::spikes, arithmetic_mean},
      {"variance_growth", &RunSummary::variance_growth, geometric_mean},
      {"gradient_ratio", &RunSummary::gradient_ratio, geometric_mean},
      {"model_update", &RunSummary::model_update, geometric_mean},
      {"token_similarity", &RunSummary::token_similarity, arithmetic_mean},
      {"total_turn", &RunSummary::total_turn, geometric_mean},
      {"seconds_per_step", &RunSummary::seconds_per_step, geometric_mean},
  };
  if (std::ranges::any_of(groups, [](const Group& g) { return g.first().encoder_blocks > 0; })) {
    all.push_back(
        {"encoder_variance_growth", &RunSummary::encoder_variance_growth, geometric_mean});
    all.push_back({"encoder_gradient_ratio", &RunSummary::encoder_gradient_ratio, geometric_mean});
  }
  return all;
}

void add_diagnosis(Row& row, const Diagnosis& diagnosis) {
  row.add("diagnosis", health_name(diagnosis.health))
      .add("reason", diagnosis.reason)
      .add("warnings", diagnosis.warnings);
}

// That of the worst seed, with the warnings of the first seed that has any, and the counts.
void add_diagnoses(Row& row, const Group& group) {
  Diagnosis shown = group.worst().diagnosis;
  for (const RunSummary* run : group.runs) {
    if (shown.warnings.empty()) shown.warnings = run->diagnosis.warnings;
  }
  add_diagnosis(row, shown);
  for (const Health health : kHealths) {
    row.add(health_name(health), group.count([&](const RunSummary& run) {
      return !run.interrupted() && run.diagnosis.health == health;
    }));
  }
}

// What a healthy run went through does not explain why another failed.
std::set<std::string> harmless_events(const std::vector<Group>& groups) {
  std::set<std::string> kinds;
  for (const Group& group : groups) {
    for (const RunSummary* run : group.runs) {
      if (!run->healthy()) continue;
      for (const Event& event : run->evidence.events) kinds.insert(event.kind);
    }
  }
  return kinds;
}

}  // namespace

Table group_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  const std::vector<Measure> columns = measures(groups);
  Table table;
  for (const Group& group : groups) {
    Row row = head(group);
    row.add_flag("best_rate", group.best_rate).add("runs", std::ssize(group.runs));
    for (const char* verdict :
         {"trained", "stalled", "collapsed", "diverged", "probe", "interrupted"}) {
      row.add(verdict, group.count([&](const RunSummary& run) { return run.verdict == verdict; }));
    }
    row.add("beat_one_token", group.count(&RunSummary::beat_one_token))
        .add("nearly_identity", group.count(&RunSummary::nearly_identity))
        .add_flag("sees_future", group.first().sees_future);
    for (const Measure& measure : columns) {
      row.add(measure.column, measure.mean(group.values(measure.field)));
    }
    for (const char* level : {"baseline_loss", "one_token_loss", "floor_loss"}) {
      row.add(level, group.first().number(level));
    }
    add_diagnoses(row, group);
    row.add("peak_attention_logit", geometric_mean(group.values(&RunSummary::peak_attention_logit)))
        .add("x", group.x)
        .add("curve", group.curve)
        .add_flag("is_pretrained", group.first().is_pretrained());
    table.push_back(std::move(row));
  }
  return table;
}

Table run_table(const std::vector<Group>& groups) {
  const std::set<std::string> harmless = harmless_events(groups);
  const RowHeads head(groups);
  const std::vector<Measure> columns = measures(groups);
  Table table;
  for (const Group& group : groups) {
    for (const RunSummary* run : group.runs) {
      Row row = head(group);
      row.add("seed", run->seed)
          .add("verdict", run->verdict)
          .add_flag("beat_one_token", run->beat_one_token())
          .add_flag("nearly_identity", run->nearly_identity())
          .add("initial_loss", run->initial_loss);
      for (const Measure& measure : columns) row.add(measure.column, run->*measure.field);
      row.add("evidence", run->judged() && !run->healthy() ? run->evidence.headline(harmless) : "")
          .add("events", run->evidence.all())
          .add("run", run->path.stem().string())
          .add("file", run->path.string());
      for (const char* attribute : {"version", "isa", "command"}) {
        row.add(attribute, run->text(attribute));
      }
      add_diagnosis(row, run->diagnosis);
      row.add("peak_attention_logit", run->peak_attention_logit);
      table.push_back(std::move(row));
    }
  }
  return table;
}

// A depth is stable if it is so at some rate. Of its runs, the longest count.
void add_depth_limit(Row& row, const Family& family) {
  std::map<std::pair<double, double>, const Group*> longest;  // by depth and rate
  for (const Group* group : family.groups) {
    if (group->count(&RunSummary::judged) == 0 || group->first().steps == 0) continue;
    longest[{group->first().depth, group->first().lr}] = group;  // the steps rise
  }
  std::map<double, Health> best;
  for (const auto& [place, group] : longest) {
    const Health health = group->worst().diagnosis.health;
    Health& so_far = best.try_emplace(place.first, health).first->second;
    so_far = std::min(so_far, health);
  }
  Trials trials;
  for (const auto& [depth, health] : best) trials[depth].stable = !Diagnosis{health}.is_failure();
  const Bracket limit = deepest_stable(trials);
  const auto name_at = [&](double depth) {
    return std::isnan(depth) ? "" : health_name(best[depth]);
  };
  row.add("deepest_stable", limit.at)
      .add("stable_diagnosis", name_at(limit.at))
      .add("failing_depth", limit.above)
      .add("failing_diagnosis", name_at(limit.above));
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
    row.add("deepest_trained", trained)
        .add("deepest_any_seed", with_a_seed)
        .add("deepest_beat_one_token", beat)
        .add("deepest_tried", tried);
    add_depth_limit(row, family);
    row.standing = depth_standing(family, tried);
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::report
