#include "report/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "report/analyses.hpp"
#include "report/cells.hpp"

namespace depthscope::report {
namespace {

std::vector<Quantity> quantities_to_fit(const CompareOptions& options) {
  const std::vector<std::string> defaults{"stream_variance", "matrix_grad_norm_down",
                                          "stream_grad_norm:ratio", "model_update"};
  std::vector<Quantity> quantities;
  for (const std::string& text : options.stats.empty() ? defaults : options.stats) {
    quantities.push_back(Quantity::parse(text, options.step));
  }
  return quantities;
}

}  // namespace

std::vector<std::string> table_names() {
  return {"groups", "fits", "points", "rates", "deepest", "pairs", "best-pairs", "runs"};
}

Comparison compare(const std::vector<std::filesystem::path>& run_files,
                   const CompareOptions& options) {
  const std::vector<Quantity> quantities = quantities_to_fit(options);
  const Summaries summaries = summarise(run_files, quantities, !options.stats.empty());
  std::vector<Group> groups = group_runs(summaries.runs);
  mark_best_rates(groups);
  Pairs pairs = options.baseline ? pair_tables(groups, *options.baseline) : Pairs{};
  Scaling scaling = scaling_tables(groups, quantities);

  Comparison comparison{{}, {}, summaries.unreadable};
  comparison.tables["groups"] = group_table(groups);
  comparison.tables["fits"] = std::move(scaling.fits);
  comparison.tables["points"] = std::move(scaling.points);
  comparison.tables["rates"] = rate_table(groups);
  comparison.tables["deepest"] = deepest_table(groups);
  comparison.tables["pairs"] = std::move(pairs.by_setting);
  comparison.tables["best-pairs"] = std::move(pairs.at_best_rates);
  comparison.tables["runs"] = run_table(groups);

  const auto note_runs = [&](int64_t count, const char* what) {
    if (count > 0) comparison.notes.push_back(fmt::format("{}: {}.", what, count));
  };
  note_runs(std::ranges::count_if(summaries.runs, &RunSummary::interrupted),
            "Interrupted runs, which count towards no verdict or loss");
  note_runs(std::ranges::count_if(summaries.runs, &RunSummary::sees_future),
            "Runs whose norm lets the decoder see its future, so that their loss is no fair one");
  note_runs(std::ranges::count_if(summaries.runs, &RunSummary::outdated),
            "Runs of a built-in scheme whose definition has been corrected since");
  note_runs(summaries.repeats, "Files that repeat another's run, which counts once");
  note_runs(pairs.unmatched, "Settings that the baseline has no counterpart for");
  for (size_t q = 0; q < quantities.size() && (options.step || !options.stats.empty()); ++q) {
    const int64_t missing = std::ranges::count_if(
        summaries.runs, [&](const RunSummary& run) { return run.measurements[q].values.empty(); });
    note_runs(missing, fmt::format("Runs that did not record {} at that step, and are in no fit",
                                   quantities[q].stat)
                           .c_str());
  }
  return comparison;
}

void write_json(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables) {
  out << "{\n";
  for (const std::string& name : tables) {
    out << "  " << json_text(name) << ": ";
    write_json(out, comparison.tables.at(name));
    out << ",\n";
  }
  const auto write_lines = [&](const char* name, const std::vector<std::string>& lines) {
    out << "  " << json_text(name) << ": [";
    const char* lead = "";
    for (const std::string& line : lines) out << std::exchange(lead, ", ") << json_text(line);
    out << "]";
  };
  if (!comparison.unreadable.empty()) {
    write_lines("unreadable", comparison.unreadable);
    out << ",\n";
  }
  write_lines("notes", comparison.notes);
  out << "\n}\n";
}

}  // namespace depthscope::report
