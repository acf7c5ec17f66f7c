#include "compare/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "compare/answer/answer.hpp"
#include "compare/caveats.hpp"
#include "compare/option_values.hpp"
#include "compare/views/views.hpp"
#include "options/option.hpp"
#include "render/cells.hpp"

namespace depthscope::compare {
namespace {

const std::string kUsual = "default";

std::vector<Quantity> quantities_to_fit(const CompareOptions& options) {
  std::vector<std::string> defaults{"stream_variance", "matrix_grad_norm_down",
                                    "stream_grad_norm:ratio", "model_update"};
  if (options.against) {
    // An option of training cannot change what is measured before the first update.
    const options::Option* option = options::find_option(*options.against);
    if (option != nullptr && training_options().contains(option->name)) defaults = {"model_update"};
    defaults.emplace_back("eval_loss");
  }
  defaults.emplace_back(kInterpolatedRate);
  std::vector<Quantity> quantities;
  for (const std::string& text : options.stats.empty() ? std::vector{kUsual} : options.stats) {
    const bool is_usual = folded(text) == kUsual;
    for (const std::string& one : is_usual ? defaults : std::vector{text}) {
      quantities.push_back(Quantity::parse(one, options.step, options.added));
      quantities.back().was_named = !is_usual;
    }
  }
  return quantities;
}

// They have a table of their own.
Table without_branches(const Table& groups) {
  Table others =
      render::where(groups, [](const Row& row) { return row.text(column::parent).empty(); });
  return others.empty() ? groups : others;
}

}  // namespace

std::vector<std::string> table_names() {
  std::vector<std::string> names;
  for (const TableKind& table : kTables) names.emplace_back(table.name);
  return names;
}

Comparison compare_runs(const std::vector<std::filesystem::path>& run_files,
                        const CompareOptions& options) {
  const std::vector<Quantity> quantities = quantities_to_fit(options);
  const Summaries summaries = summarise(run_files, quantities, options.added);
  // Without any other run, the branches are compared as any runs are.
  auto branches = std::ranges::find_if(summaries.runs, &RunSummary::is_branch);
  if (branches == summaries.runs.begin()) branches = summaries.runs.end();
  std::vector<Group> groups = group_runs({summaries.runs.begin(), branches});
  const std::string against = !options.against ? "depth"
                              : folded(*options.against) == kParameters
                                  ? kParameters
                                  : numeric_key(*options.against, summaries.runs);
  set_axis(groups, against);
  mark_rates(groups);
  Pairs pairs = options.baseline ? pair_tables(groups, summaries.runs, *options.baseline) : Pairs{};
  Scaling scaling = scaling_tables(groups, quantities, against);

  std::vector<Group> with_branches = groups;
  add_branch_groups(with_branches, {branches, summaries.runs.end()});
  const std::vector<Branching> branchings = branchings_of(with_branches);

  Comparison comparison{{}, {}, set_up(groups), caveats_of(summaries.runs), summaries.unreadable};
  comparison.tables["groups"] = group_table(with_branches);
  comparison.tables["fits"] = std::move(scaling.fits);
  comparison.tables["points"] = std::move(scaling.points);
  comparison.tables["rates"] = rate_table(groups);
  comparison.tables["deepest"] = deepest_table(groups);
  comparison.tables["gains"] = gain_table(groups);
  comparison.tables["pairs"] = std::move(pairs.by_setting);
  comparison.tables["best-pairs"] = std::move(pairs.at_best_rates);
  comparison.tables["runs"] = run_table(with_branches);
  comparison.tables["branches"] = branch_table(branchings);
  comparison.tables["pretrained"] = pretrained_table(groups);
  comparison.tables["rounding"] = rounding_table(groups);
  comparison.tables["stats"] = stat_table(with_branches, quantities);
  comparison.answer = answer({groups, comparison.tables, pairs, against, branchings});

  // The sentence has {} in place of "1 run" or "3 runs".
  const auto note = [&](int64_t count, const char* noun, const std::string& text) {
    if (count == 0) return;
    comparison.notes.push_back(std::string(text).replace(text.find("{}"), 2, counted(count, noun)));
  };
  const auto note_runs = [&](const auto& test, const std::string& text) {
    note(std::ranges::count_if(summaries.runs, test), "run", text);
  };
  note(std::ranges::count_if(groups, [](const Group& group) { return std::isnan(group.x); }),
       "setting", "The fits leave out {} without a numeric value of " + against + ".");
  note(summaries.repeats, "duplicate file", "Each run counts once, so the tables leave out {}.");
  note(pairs.unmatched, "setting", "The baseline has no counterpart for {}.");
  for (size_t q = 0; q < quantities.size(); ++q) {
    if (quantities[q].stat == kInterpolatedRate || !(options.step || quantities[q].was_named))
      continue;
    note_runs([&](const RunSummary& run) { return run.measurements[q].values.empty(); },
              "The fits leave out {} that did not record " + quantities[q].stat + " at that step.");
  }
  return comparison;
}

void write_text(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables, const render::Layout& layout) {
  Printer printer(out, layout);
  const bool alone = tables.size() == 1;
  for (const std::string& name : tables) {
    if (name == kAnswer) printer.findings(comparison.answer);
    if (name == kSetUp) printer.statements({"What was run"}, comparison.set_up);
    if (name == kSummary || (name == kAnswer && alone)) {
      print_summary(printer, without_branches(comparison.tables.at("groups")),
                    comparison.tables.at("rounding"));
      print_branches(printer, comparison.tables.at("branches"));
    }
    if (!comparison.tables.contains(name)) continue;
    const Table& table = comparison.tables.at(name);
    if (name == "stats") print_stats(printer, table);
    if (name == "pretrained") print_pretrained(printer, table, alone);
    if (name == "rounding") print_rounding(printer, table);
    if (name == "groups") print_groups(printer, without_branches(table));
    if (name == "branches") print_branches(printer, table);
    if (name == "fits") print_fits(printer, table);
    if (name == "points") print_points(printer, table);
    if (name == "rates") print_rates(printer, table);
    if (name == "gains") print_gains(printer, table);
    if (name == "deepest") print_deepest(printer, table);
    if (name == "pairs" || name == "best-pairs") print_pairs(printer, table, name == "best-pairs");
    if (name == "runs") print_runs(printer, table, alone);
  }
  for (const std::string& note : comparison.notes) printer.paragraph(note);
}

void write_json(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables) {
  out << "{\n";
  for (const std::string& name : tables) {
    out << "  " << json_text(name) << ": ";
    render::write_json(out, comparison.tables.at(name));
    out << ",\n";
  }
  Table findings;
  for (const Finding& finding : comparison.answer) {
    findings.push_back(
        Row().add("conclusion", finding.conclusion).add("evidence", finding.evidence));
  }
  if (tables.size() > 1) {
    render::write_json(out << "  \"answer\": ", findings);
    out << ",\n";
  }
  if (!comparison.unreadable.empty()) {
    out << "  \"unreadable\": " << render::json_list(comparison.unreadable) << ",\n";
  }
  out << "  \"notes\": " << render::json_list(comparison.notes);
  out << "\n}\n";
}

}  // namespace depthscope::compare
