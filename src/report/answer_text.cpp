#include "report/answer_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "report/outcome_text.hpp"
#include "report/rounding_text.hpp"

namespace depthscope::report {
namespace {

constexpr size_t kMostReasons = 8;

bool is_probe(const Row& group) { return group.number("probe") > 0; }

// A group has the worst diagnosis among its seeds, and the reason of one run that has it.
std::string seeds_text(const Row& group) {
  const double count = group.number(group.text("diagnosis")), runs = group.number("runs");
  return has_failed(group) && count < runs ? fmt::format(" with {} of {} seeds", count, runs) : "";
}

std::string reason_text(const Row& group) {
  const bool is_plain = is_probe(group) && !has_failed(group) && group.number("is_pretrained") == 0;
  const bool has_others = group.number("runs") > 1 && !is_plain;
  return group.text("reason") + (has_others ? " These numbers are from one seed." : "");
}

std::string depth_answer(const Row& limit) {
  const std::string stable = brief(limit.number("deepest_stable"));
  const std::string failing = brief(limit.number("failing_depth"));
  const std::string &stable_as = limit.text("stable_diagnosis"),
                    &failing_as = limit.text("failing_diagnosis");
  if (stable.empty()) {
    const bool one_depth = limit.number("failing_depth") == limit.number("deepest_tried");
    return fmt::format("{} at {} blocks{}.", capitalised(failing_as), failing,
                       one_depth ? "" : ", and stable at no depth tried");
  }
  std::string text = fmt::format("{} at {} blocks", capitalised(stable_as), stable);
  const double trained = limit.number("deepest_trained");
  if (trained < limit.number("deepest_stable")) {
    text = fmt::format("Healthy at {} blocks, {} at {}", brief(trained), stable_as, stable);
  }
  return text + (failing.empty() ? "." : fmt::format(", {} at {}.", failing_as, failing));
}

std::string rate_answer(const Row& rates) {
  const std::string& edge = rates.text("edge");
  const std::string failing = brief(rates.number("failing_lr"));
  const std::string best = std::isnan(rates.number("best_lr"))
                               ? "no run learnt anything, so there is no best learning rate"
                               : "the best learning rate is " + brief(rates.number("best_lr")) +
                                     (edge.empty() ? "" : ", the " + edge + " tried");
  return fmt::format(" At {} blocks {}. {}.", blocks(rates), best,
                     failing.empty() ? "No higher learning rate failed"
                                     : fmt::format("Training is stable up to {} and {} at {}",
                                                   brief(rates.number("largest_stable_lr")),
                                                   rates.text("failing_diagnosis"), failing));
}

// A line for each series: its limits if it was trained, and else what its deepest probe shows.
Statements answers(const Comparison& comparison) {
  std::map<std::string, std::string> by_series;
  std::map<std::string, double> deepest;
  for (const Row& limit : comparison.tables.at("deepest")) {
    if (limit.text("stable_diagnosis").empty() && limit.text("failing_diagnosis").empty()) continue;
    by_series[limit.text("name")] = depth_answer(limit);
    deepest[limit.text("name")] = limit.number("deepest_stable");
  }
  std::map<std::string, std::string> of_rates, of_probe;
  for (const Row& rates : comparison.tables.at("rates")) {
    const auto limit = deepest.find(rates.text("series"));
    if (limit == deepest.end() || limit->second != rates.number("depth")) continue;
    if (!std::isnan(rates.number("largest_stable_lr"))) of_rates[limit->first] = rate_answer(rates);
  }
  std::vector<std::string> order;
  for (const Row& group : comparison.tables.at("groups")) {
    const std::string& series = group.text("series");
    if (!of_probe.contains(series)) order.push_back(series);
    std::string lead = is_probe(group) ? "Probed" : "Not judged";
    if (has_failed(group)) lead = capitalised(group.text("diagnosis"));
    of_probe[series] = fmt::format("{} at {} blocks{}. {}", lead, blocks(group), seeds_text(group),
                                   reason_text(group));
    if (is_probe(group) && !has_failed(group) && !group.text("warnings").empty()) {
      of_probe[series] += " Warning: " + group.text("warnings") + ".";
    }
  }
  Statements lines;
  lines.reserve(order.size());
  for (const std::string& series : order) {
    lines.emplace_back(series, by_series.contains(series) ? by_series[series] + of_rates[series]
                                                          : of_probe[series]);
  }
  return lines;
}

// Of each series, one setting for each diagnosis: where a failure begins, and else the deepest at
// its best rate. A series that was only probed has its reason in the answer.
Statements reasons(const Table& groups) {
  std::vector<const Row*> chosen;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const Row& group : groups) {
    if (is_probe(group) || group.number("steps") == 0) continue;
    const bool is_plain = group.text("diagnosis") == "healthy" && group.text("warnings").empty();
    const bool worth_saying =
        has_failed(group) || group.number("best_rate") == 1 || !group.text("warnings").empty();
    if (is_plain || !worth_saying) continue;
    const auto [place, is_new] =
        places.try_emplace({group.text("series"), group.text("diagnosis")}, chosen.size());
    if (is_new) chosen.push_back(&group);
    if (!has_failed(group)) chosen[place->second] = &group;
  }
  Statements lines;
  lines.reserve(chosen.size());
  for (const Row* group : chosen) {
    const std::string &diagnosis = group->text("diagnosis"), &warnings = group->text("warnings");
    std::string said = fmt::format("{} at {} blocks{}, learning rate {}.", capitalised(diagnosis),
                                   blocks(*group), seeds_text(*group), brief(group->number("lr")));
    if (diagnosis != "healthy") said += " " + reason_text(*group);
    if (!warnings.empty() && !has_failed(*group)) said += " Warning: " + warnings + ".";
    lines.emplace_back(group->text("series"), said);
  }
  return lines;
}

}  // namespace

void print_pretrained_findings(Printer& printer, const Table& models) {
  for (const Row& model : models) {
    Statements lines{{"activations", model.text("on_activations")},
                     {"attention", model.text("on_attention")},
                     {"blocks", model.text("on_blocks")},
                     {"training", model.text("on_initialisation")}};
    std::erase_if(lines, [](const auto& line) { return line.second.empty(); });
    printer.statements(
        {model.text("alterations").empty() ? "As released: "
                                           : "Altered by " + model.text("alterations") + ": ",
         model.text("title")},
        lines);
  }
}

void print_answer(Printer& printer, const Comparison& comparison, bool alone) {
  printer.statements({"Answer"}, answers(comparison));
  if (!alone) return;
  Statements why = reasons(comparison.tables.at("groups"));
  if (why.size() > kMostReasons) {
    why[kMostReasons - 1] = {"", fmt::format("There are {} more, which --table runs prints.",
                                             why.size() - kMostReasons + 1)};
    why.resize(kMostReasons);
  }
  printer.statements({"Why, and what to try"}, why);
  print_pretrained_findings(printer, comparison.tables.at("pretrained"));
  print_summary(printer, comparison);
}

void print_summary(Printer& printer, const Comparison& comparison) {
  print_short_groups(printer, comparison.tables.at("groups"));
  const Table& rounding = comparison.tables.at("rounding");
  print_rounding(printer, where(rounding, [&](const Row& row) {
                   return rounding.size() <= kMostOutcomes || row.number("best_rate") == 1;
                 }));
}

}  // namespace depthscope::report
