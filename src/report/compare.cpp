#include "report/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/names.hpp"
#include "options/option.hpp"
#include "report/analyses.hpp"
#include "report/brief.hpp"
#include "report/caveats.hpp"
#include "report/cells.hpp"
#include "report/option_values.hpp"

namespace depthscope::report {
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

}  // namespace

std::vector<std::string> table_names() {
  return {"groups",     "fits", "points", "rates",      "deepest", "pairs",
          "best-pairs", "runs", "stats",  "pretrained", "rounding"};
}

Comparison compare(const std::vector<std::filesystem::path>& run_files,
                   const CompareOptions& options) {
  const std::vector<Quantity> quantities = quantities_to_fit(options);
  const Summaries summaries = summarise(run_files, quantities, options.added);
  std::vector<Group> groups = group_runs(summaries.runs);
  const std::string against =
      options.against ? numeric_key(*options.against, summaries.runs) : "depth";
  set_axis(groups, against);
  mark_best_rates(groups);
  Pairs pairs = options.baseline ? pair_tables(groups, summaries.runs, *options.baseline) : Pairs{};
  Scaling scaling = scaling_tables(groups, quantities, against);

  Comparison comparison{{}, caveats_of(summaries.runs), summaries.unreadable};
  comparison.tables["groups"] = group_table(groups);
  comparison.tables["fits"] = std::move(scaling.fits);
  comparison.tables["points"] = std::move(scaling.points);
  comparison.tables["rates"] = rate_table(groups);
  comparison.tables["deepest"] = deepest_table(groups);
  comparison.tables["pairs"] = std::move(pairs.by_setting);
  comparison.tables["best-pairs"] = std::move(pairs.at_best_rates);
  comparison.tables["runs"] = run_table(groups);
  comparison.tables["pretrained"] = pretrained_table(groups);
  comparison.tables["rounding"] = rounding_table(groups);
  comparison.tables["stats"] = stat_table(groups, quantities);

  // The sentence has {} in place of "1 run" or "3 runs".
  const auto note = [&](int64_t count, const char* noun, std::string sentence) {
    if (count > 0)
      comparison.notes.push_back(sentence.replace(sentence.find("{}"), 2, counted(count, noun)));
  };
  const auto note_runs = [&](const auto& test, const std::string& sentence) {
    note(std::ranges::count_if(summaries.runs, test), "run", sentence);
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

void write_json(std::ostream& out, const Comparison& comparison,
                const std::vector<std::string>& tables) {
  out << "{\n";
  for (const std::string& name : tables) {
    out << "  " << json_text(name) << ": ";
    write_json(out, comparison.tables.at(name));
    out << ",\n";
  }
  if (!comparison.unreadable.empty()) {
    out << "  \"unreadable\": " << json_list(comparison.unreadable) << ",\n";
  }
  out << "  \"notes\": " << json_list(comparison.notes);
  out << "\n}\n";
}

}  // namespace depthscope::report
