#include "cli/run_command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "cli/carrying_out.hpp"
#include "cli/study_request.hpp"
#include "cli/unreadable.hpp"
#include "report/compare.hpp"
#include "study/memory.hpp"
#include "study/run_study.hpp"
#include "study/signals.hpp"

namespace depthscope::cli {
namespace {

void note_final_decay(const std::vector<options::RunSpec>& runs) {
  for (const options::RunSpec& run : runs) {
    if (run.options.training.steps == 0 || !run.options.training.decays_to_the_end()) continue;
    std::cerr << "depthscope: a state kept under --schedule " << run.typed.at("schedule")
              << " cannot be continued, since the rates depend on --steps\n";
    return;
  }
}

std::vector<std::string> tables_to_print(const Arguments& arguments) {
  const std::vector<std::string> usual{report::kAnswer, "pretrained", "rounding", "groups",
                                       "fits",          "rates",      "deepest",  "runs"};
  std::vector<std::string> known = usual;
  known.emplace_back("all");
  const std::string chosen = arguments.choice("table", known);
  return chosen == "all" ? usual : std::vector{chosen};
}

// Returns how many of the complete runs' files turned out to be damaged or gone.
size_t print_table(const study::Summary& summary, const StudyRequest& request,
                   const std::vector<std::string>& tables) {
  if (summary.complete.empty()) return 0;
  if (comparison_bytes(summary.complete.size()) > request.memory.for_runs()) {
    std::cerr
        << "depthscope: the table would exceed the memory cap; `depthscope compare` prints it\n";
    return 0;
  }
  std::vector<std::filesystem::path> files;
  files.reserve(summary.complete.size());
  for (const options::RunSpec* run : summary.complete) {
    files.push_back(request.settings.folder.run_file(*run));
  }
  std::sort(files.begin(), files.end());
  const report::Comparison comparison = report::compare(files, {});
  report::write_text(std::cout, comparison, tables);
  if (tables == std::vector<std::string>{report::kAnswer}) {
    std::cout << "\nFor the other tables, add --table all or use `depthscope compare`.\n";
  }
  report_unreadable(comparison.unreadable);
  return comparison.unreadable.size();
}

}  // namespace

int run_command(const std::vector<std::string>& args) {
  std::vector<Flag> flags = study_flags();
  flags.push_back(
      {"table", "NAME",
       "what to print at the end: answer, pretrained, rounding, groups, fits, rates, deepest, "
       "runs or all [answer]"});
  const auto arguments = parse_flags(
      args,
      {"depthscope run [STUDY.toml | RUN.h5] [options]\n\n"
       "Runs a study, writes one HDF5 file for each run, and prints what they show.\n"
       "Options that define a run take a comma list or a range, and the study is their product.\n"
       "Flags replace a study file's keys; a run file stands for the study that repeats it.\n"
       "Complete runs are skipped and interrupted ones resumed. Defaults are in brackets.",
       flags,
       "  depthscope run --scheme post-ln,pre-ln,deepnorm --depth 10,100,1000 --out probe\n"
       "  depthscope run --depth 48 --steps 200 --lr 2e-4..1e-2 --seed 0..2 --out trained\n"
       "  depthscope run --scheme deepnorm --set 'alpha=default,(2*N)^0.5' --out alpha\n"
       "  depthscope run study.toml --memory 8G --shard 0/4\n"
       "  depthscope run trained/RUN.h5 --record-every 1 --out closer\n"});
  if (!arguments) return 0;
  const std::vector<std::string> tables = tables_to_print(*arguments);
  StudyRequest request = study_request(*arguments);
  request.settings.command = command_line("run", args);
  if (request.settings.keep_state) note_final_decay(request.runs);

  const study::Summary summary = study::run_study(request.runs, request.settings, request.memory);
  if (study::stop_requested()) {
    return report_interruption(
        fmt::format("with {} of {} runs complete", summary.complete.size(), summary.runs),
        summary.saved_work, request.settings);
  }
  std::signal(SIGPIPE, SIG_DFL);  // `run | head` ends quietly
  const size_t failed = summary.failed + print_table(summary, request, tables);
  if (failed == 0) return 0;
  std::cerr << fmt::format("depthscope: {} of {} runs failed\n", failed, summary.runs);
  return 1;
}

}  // namespace depthscope::cli
