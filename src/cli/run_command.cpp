#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <iostream>

#include "cli/carrying_out.hpp"
#include "cli/commands.hpp"
#include "cli/stored_runs.hpp"
#include "cli/study_flags.hpp"
#include "cli/study_request.hpp"
#include "cli/unreadable.hpp"
#include "compare/columns.hpp"
#include "compare/compare.hpp"
#include "study/memory.hpp"
#include "study/run_study.hpp"
#include "study/signals.hpp"

namespace depthscope::cli {
namespace {

void note_final_decay(const std::vector<options::RunSpec>& runs) {
  for (const options::RunSpec& run : runs) {
    if (run.options.training.steps == 0 || !run.options.training.decays_to_the_end()) continue;
    std::cerr << "depthscope: --keep-state will not let you continue a run with --schedule "
              << run.typed.at("schedule") << ", because its learning rates depend on --steps\n";
    return;
  }
}

stats::StepRange steps_around_onset(const std::filesystem::path& file) {
  const std::optional<int64_t> onset = onset_step(file);
  if (!onset) return {};
  return {stats::shortly_before(*onset), *onset - stats::kStepsBeforeOnset + stats::kDenseSteps};
}

std::vector<std::string> tables_to_print(const Arguments& arguments) {
  const std::vector<std::string> usual{compare::kAnswer, "pretrained", "rounding", "groups", "fits",
                                       "rates",          "deepest",    "branches", "runs"};
  std::vector<std::string> known = usual;
  known.emplace_back("all");
  const std::string chosen = arguments.choice("table", known);
  return chosen == "all" ? usual : std::vector{chosen};
}

void suggest_branch(const compare::Comparison& comparison, const StudyRequest& request) {
  const auto begins_late = [](const render::Row& run) {
    return run.number(compare::column::onset_step) > stats::kStepsBeforeOnset;
  };
  if (!comparison.tables.at("branches").empty() ||
      std::ranges::none_of(comparison.tables.at("runs"), begins_late))
    return;
  std::cout << "To try a remedy from just before an onset, add its flags to\n  "
            << command_line("run",
                            {"--from", request.settings.folder.path().string(), "--at", "onset"})
            << "\n";
}

// Returns how many of the complete runs' files turned out to be damaged or gone.
size_t print_table(const study::Summary& summary, const StudyRequest& request,
                   const std::vector<std::string>& tables) {
  if (summary.complete.empty()) return 0;
  if (comparison_bytes(summary.complete.size()) > request.memory.for_runs()) {
    std::cerr << "depthscope: printing the results would exceed the memory limit; use `depthscope "
                 "compare` to see them\n";
    return 0;
  }
  std::vector<std::filesystem::path> files;
  files.reserve(summary.complete.size());
  for (const options::RunSpec* run : summary.complete) {
    files.push_back(request.settings.folder.run_file(*run));
  }
  std::ranges::copy(summary.parents(), std::back_inserter(files));
  std::sort(files.begin(), files.end());
  const compare::Comparison comparison = compare::compare_runs(files, {});
  compare::write_text(std::cout, comparison, tables);
  if (tables == std::vector<std::string>{compare::kAnswer}) {
    std::cout << "\nFor the other tables, add --table all or use `depthscope compare`.\n";
    suggest_branch(comparison, request);
  }
  report_unreadable(comparison.unreadable);
  return comparison.unreadable.size();
}

Usage run_usage() {
  std::vector<Flag> flags = study_flags();
  flags.push_back(
      {.name = "table",
       .value = "NAME",
       .help =
           "What `run` prints at the end: `answer` (a summary), one table of `depthscope compare` "
           "(pretrained, rounding, groups, fits, rates, deepest, branches or runs), or `all`.",
       .fallback = "answer",
       .is_rare = true});
  return {
      "depthscope run [STUDY.toml | RUN.h5] [options]\n\n"
      "Trains Transformers, or measures them at initialisation, and diagnoses each run. An option\n"
      "takes a list (10,100) or a range (0..4), and each combination of values is one run. "
      "Options\n"
      "can also come from a study file or a run file. Repeat a command to resume it.",
      flags,
      "  # Measure three schemes at three depths, at initialisation\n"
      "  depthscope run --scheme post-ln,pre-ln,deepnorm --depth 10,100,1000 --out probe\n"
      "  # Train with three seeds, at learning rates that double from 2e-4 up to 1e-2\n"
      "  depthscope run --depth 48 --steps 200 --lr 2e-4..1e-2 --seed 0..2 --out trained\n"
      "  # Go back to where one of those failed, and try two remedies from there\n"
      "  depthscope run --from trained --at onset --clip 0,1 --qk-norm off,on\n"};
}

int run_grid(const Arguments& arguments) {
  const std::vector<std::string> tables = tables_to_print(arguments);
  StudyRequest request = study_request(arguments);
  request.settings.command = command_line("run", arguments.typed);
  request.settings.steps_around_onset = steps_around_onset;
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

}  // namespace

Command run_command() {
  return {"run", "measure or train a grid of models (a study), and diagnose each run", run_usage,
          run_grid};
}

}  // namespace depthscope::cli
