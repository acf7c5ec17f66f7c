#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/commands.hpp"
#include "cli/unreadable.hpp"
#include "compare/compare.hpp"
#include "render/printer.hpp"
#include "runs/quantity.hpp"
#include "store/folder.hpp"

namespace depthscope::cli {
namespace {

Usage compare_usage() {
  return {
      "depthscope compare PATH... [options]\n\n"
      "Diagnoses runs and summarises them over seeds, with 95% confidence intervals where there\n"
      "are several seeds. A PATH is a run file or a study folder.",
      {{"baseline", "WHICH",
        "Add each run's difference from the baseline's run with the same seed. WHICH is a scheme, "
        "a label or OPTION=VALUE, such as qk-norm=off.\nA label comes before a scheme of that "
        "name. With either, each setting is paired with the most similar one of the baseline that "
        "has the same depth and agrees in every option that varies within the baseline. Settings "
        "with different labels may differ in other options too. With OPTION=VALUE, the two differ "
        "in that option alone."},
       {"against", "OPTION",
        "The numeric option or constant against which power laws are fitted, or "
        "`parameters`.\nThis adds eval_loss "
        "to the default statistics. A value of 0 is tabulated, but cannot be fitted. With "
        "`parameters`, "
        "each depth has one curve through its widths.",
        "depth"},
       {"stat", "NAME[:HOW],...",
        "The statistics to tabulate and fit. HOW reduces the sublayers to one number: last (the "
        "default), first, ratio (first / last), growth (last / first), mean or max.\nNAME may also "
        "be final_loss, eval_loss, eval_accuracy, seconds_per_step or interpolated_lr. For one "
        "matrix, write its "
        "name after the statistic's, as in matrix_std_q. A final @STEP replaces --step for one "
        "statistic. `default` stands for stream_variance, matrix_grad_norm_down, "
        "stream_grad_norm:ratio, model_update and interpolated_lr.",
        "default"},
       {"step", "first|last|N", "The training step at which those statistics are read.",
        "0, or 1 for a statistic of an update"},
       {.name = "added",
        .value = "FILE",
        .help = "Per-sublayer statistics of your own for --stat, as JSON of the form "
                "`{\"RUN\": {\"NAME\": [[step, sublayer, value], ...]}}`. The steps must be "
                "recorded ones.",
        .is_rare = true},
       {"table", "NAME",
        fmt::format("Print one table: {}.\nWithout this, csv has groups, latex and markdown have "
                    "the main tables, and the other formats have all that apply.",
                    fmt::join(compare::table_names(), ", "))},
       {"format", "NAME",
        "The output format: table, csv, json, latex, markdown or worded.\ncsv and json have every "
        "column at full precision, and json also has the keys `answer`, `notes` and `unreadable`. "
        "`worded` is the text of `table` as one JSON object a line, which has `findings`, "
        "`statements`, a `paragraph` or a table's `columns`. LaTeX tables fit a one-column page "
        "in pdflatex, where a character that it cannot print appears as its code point.",
        "table"}},
      "  depthscope compare results/demo\n"
      "  depthscope compare results/demo --baseline pre-ln\n"
      "  depthscope compare sweep --baseline qk-norm=off --against width\n"
      "  depthscope compare results/demo --stat token_similarity,param_grad_norm:max\n"
      "  depthscope compare results/demo --table fits --format csv > fits.csv\n"
      "  depthscope compare results/demo --format latex > table.tex\n"};
}

int64_t parse_step(const std::string& text) {
  if (folded(text) == "first") return 0;
  if (folded(text) == "last") return runs::kLastStep;
  int64_t step = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), step);
  if (error != std::errc() || end != text.data() + text.size() || step < 0) {
    throw InputError(
        fmt::format("--step is '{}'; it must be first, last or a step number of 0 or more", text));
  }
  return step;
}

// Without --table, a terminal gets nearly every table, and a document only the main ones.
std::vector<std::string> usual_tables(const render::Layout& layout,
                                      const compare::CompareOptions& options) {
  std::vector<std::string> tables = compare::table_names();
  const bool is_for_page = &layout == &render::kWorded;
  if (is_for_page) tables.insert(tables.begin(), compare::kSetUp);
  if (layout.is_document && !is_for_page)
    tables = {compare::kSummary, "pretrained", "rates", "gains",
              "pairs",           "best-pairs", "stats", "fits"};
  std::erase(tables, "points");
  if (options.stats.empty() && !options.against && !options.step) {
    std::erase(tables, "stats");  // `groups` shows the usual quantities already
    if (layout.is_document && !is_for_page) std::erase(tables, "fits");
  }
  tables.insert(tables.begin(), compare::kAnswer);
  return tables;
}

int compare_files(const Arguments& arguments) {
  if (arguments.positional.empty()) throw InputError("compare needs a run file or a study folder");
  const std::string format = arguments.choice("format", render::format_names());
  compare::CompareOptions options;
  options.stats = arguments.list("stat");
  if (arguments.has("baseline")) options.baseline = arguments.value("baseline");
  if (arguments.has("against")) options.against = arguments.value("against");
  if (arguments.has("step")) options.step = parse_step(arguments.value("step"));
  if (arguments.has("added")) options.added = runs::read_added_statistics(arguments.value("added"));

  std::vector<std::string> tables = compare::table_names();
  if (arguments.has("table") || format == "csv") tables = {arguments.choice("table", tables)};
  if (tables[0].ends_with("pairs") && !options.baseline) {
    throw InputError(fmt::format("--table {} needs --baseline", tables[0]));
  }

  const compare::Comparison comparison = compare::compare_runs(
      store::run_files({arguments.positional.begin(), arguments.positional.end()}), options);
  if (comparison.tables.at(tables[0]).empty()) {
    std::cerr << "depthscope: the table " << tables[0] << " has no rows for these runs\n";
  }
  if (const render::Layout* layout = render::layout_of(format)) {
    if (!arguments.has("table")) tables = usual_tables(*layout, options);
    compare::write_text(std::cout, comparison, tables, *layout);
  }
  if (format == "json") compare::write_json(std::cout, comparison, tables);
  if (format == "csv") {
    render::write_csv(std::cout, comparison.tables.at(tables[0]));
    for (const std::string& note : comparison.notes) std::cerr << "depthscope: " << note << "\n";
  }
  return report_unreadable(comparison.unreadable);
}

}  // namespace

Command compare_command() {
  return {"compare", "summarise runs over seeds, as text, CSV, JSON, LaTeX or Markdown",
          compare_usage, compare_files};
}

}  // namespace depthscope::cli
