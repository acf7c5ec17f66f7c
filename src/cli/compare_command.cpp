#include "cli/compare_command.hpp"

#include <fmt/format.h>

#include <charconv>
#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/flags.hpp"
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
        "add each run's difference from a baseline run with the same seed. WHICH is a scheme, a "
        "label or OPTION=VALUE"},
       {"against", "OPTION",
        "the numeric option against which power laws are fitted (default: depth)"},
       {"stat", "NAME[:HOW][@STEP],...",
        "the statistics to tabulate and fit. HOW reduces the sublayers to one number: last (the "
        "default), first, ratio (first / last), growth (last / first), mean or max. STEP "
        "replaces --step for this statistic. The name `default` stands for: "
        "stream_variance, matrix_grad_norm_down, stream_grad_norm:ratio, model_update"},
       {"step", "first|last|N",
        "the training step at which those statistics are read (default: 0, or 1 for a statistic of "
        "an update)"},
       {"added", "FILE",
        "per-sublayer statistics of your own for --stat, as JSON of the form "
        "{\"RUN\": {\"NAME\": [[step, sublayer, value], ...]}}"},
       {"table", "NAME",
        "print one table: groups, fits, points, rates, deepest, pairs, best-pairs, runs, stats, "
        "pretrained or rounding. By default, csv has groups, latex and markdown have the main "
        "tables, and the other formats have all that apply"},
       {"format", "NAME",
        "table (the default), csv, json, latex, markdown, or worded (the text of table, as JSON). "
        "LaTeX needs \\usepackage{booktabs}"}},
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
    tables = {compare::kSummary, "pretrained", "rates", "pairs", "best-pairs", "stats", "fits"};
  std::erase(tables, "points");
  if (options.stats.empty() && !options.against && !options.step) {
    std::erase(tables, "stats");  // `groups` shows the usual quantities already
    if (layout.is_document && !is_for_page) std::erase(tables, "fits");
  }
  tables.insert(tables.begin(), compare::kAnswer);
  return tables;
}

}  // namespace

int compare_command(const std::vector<std::string>& args) {
  const std::optional<Arguments> arguments = parse_flags(args, compare_usage());
  if (!arguments) return 0;
  if (arguments->positional.empty()) throw InputError("compare needs a run file or a study folder");
  const std::string format = arguments->choice("format", render::format_names());
  compare::CompareOptions options;
  options.stats = arguments->list("stat");
  if (arguments->has("baseline")) options.baseline = arguments->value("baseline");
  if (arguments->has("against")) options.against = arguments->value("against");
  if (arguments->has("step")) options.step = parse_step(arguments->value("step"));
  if (arguments->has("added"))
    options.added = runs::read_added_statistics(arguments->value("added"));

  std::vector<std::string> tables = compare::table_names();
  if (arguments->has("table") || format == "csv") tables = {arguments->choice("table", tables)};
  if (tables[0].ends_with("pairs") && !options.baseline) {
    throw InputError(fmt::format("--table {} needs --baseline", tables[0]));
  }

  const compare::Comparison comparison = compare::compare_runs(
      store::run_files({arguments->positional.begin(), arguments->positional.end()}), options);
  if (comparison.tables.at(tables[0]).empty()) {
    std::cerr << "depthscope: the table " << tables[0] << " has no rows for these runs\n";
  }
  if (const render::Layout* layout = render::layout_of(format)) {
    if (!arguments->has("table")) tables = usual_tables(*layout, options);
    compare::write_text(std::cout, comparison, tables, *layout);
  }
  if (format == "json") compare::write_json(std::cout, comparison, tables);
  if (format == "csv") {
    render::write_csv(std::cout, comparison.tables.at(tables[0]));
    for (const std::string& note : comparison.notes) std::cerr << "depthscope: " << note << "\n";
  }
  return report_unreadable(comparison.unreadable);
}

}  // namespace depthscope::cli
