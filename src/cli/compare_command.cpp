#include "cli/compare_command.hpp"

#include <fmt/format.h>

#include <charconv>
#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/flags.hpp"
#include "cli/unreadable.hpp"
#include "report/compare.hpp"
#include "report/quantity.hpp"
#include "store/folder.hpp"

namespace depthscope::cli {
namespace {

Usage compare_usage() {
  return {
      "depthscope compare PATH... [options]\n\n"
      "Compares runs over seeds. A PATH is a run file or a study folder.",
      {{"baseline", "WHICH",
        "add differences from these runs, paired by seed: a scheme, a label or OPTION=VALUE"},
       {"against", "OPTION", "the numeric option to fit and tabulate against; default depth"},
       {"stat", "NAME[:HOW],...",
        "what to tabulate and fit; HOW is last (the default), first, ratio (first over last), "
        "growth (last over first), mean or max of a stack's sublayers. Default: stream_variance, "
        "matrix_grad_norm_down, stream_grad_norm:ratio, model_update"},
       {"step", "first|last|N", "the step at which to take it; default 0, and 1 for an update"},
       {"table", "NAME",
        "groups, fits, points, rates, deepest, pairs, best-pairs, runs, stats, pretrained or "
        "rounding; default: all, and groups for csv"},
       {"format", "table|csv|json", "default table"}},
      "  depthscope compare results/demo\n"
      "  depthscope compare results/demo --baseline pre-ln\n"
      "  depthscope compare sweep --baseline qk-norm=off --against width\n"
      "  depthscope compare results/demo --stat token_similarity,param_grad_norm:max\n"
      "  depthscope compare results/demo --table fits --format csv > fits.csv\n"};
}

int64_t parse_step(const std::string& text) {
  if (folded(text) == "first") return 0;
  if (folded(text) == "last") return report::kLastStep;
  int64_t step = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), step);
  if (error != std::errc() || end != text.data() + text.size() || step < 0) {
    throw InputError(fmt::format("--step is '{}'; it must be first, last or a step from 0", text));
  }
  return step;
}

}  // namespace

int compare_command(const std::vector<std::string>& args) {
  const std::optional<Arguments> arguments = parse_flags(args, compare_usage());
  if (!arguments) return 0;
  if (arguments->positional.empty()) throw InputError("compare needs a run file or a study folder");
  const std::string format = arguments->choice("format", {"table", "csv", "json"});
  report::CompareOptions options;
  options.stats = arguments->list("stat");
  if (arguments->has("baseline")) options.baseline = arguments->value("baseline");
  if (arguments->has("against")) options.against = arguments->value("against");
  if (arguments->has("step")) options.step = parse_step(arguments->value("step"));

  std::vector<std::string> tables = report::table_names();
  if (arguments->has("table") || format == "csv") tables = {arguments->choice("table", tables)};
  if (tables[0].ends_with("pairs") && !options.baseline) {
    throw InputError(fmt::format("--table {} needs --baseline", tables[0]));
  }
  if (tables[0] == "points" && format == "table") {
    throw InputError("--table points needs --format csv or json; --table stats prints such values");
  }

  const report::Comparison comparison = report::compare(
      store::run_files({arguments->positional.begin(), arguments->positional.end()}), options);
  if (comparison.tables.at(tables[0]).empty()) {
    std::cerr << "depthscope: these runs give the table " << tables[0] << " no rows\n";
  }
  if (format == "table" && tables.size() > 1) {
    // The usual quantities are in the table of signals already.
    if (options.stats.empty() && !options.against && !options.step) std::erase(tables, "stats");
    tables.insert(tables.begin(), report::kAnswer);
  }
  if (format == "table") report::write_text(std::cout, comparison, tables);
  if (format == "json") report::write_json(std::cout, comparison, tables);
  if (format == "csv") {
    report::write_csv(std::cout, comparison.tables.at(tables[0]));
    for (const std::string& note : comparison.notes) std::cerr << "depthscope: " << note << "\n";
  }
  return report_unreadable(comparison.unreadable);
}

}  // namespace depthscope::cli
