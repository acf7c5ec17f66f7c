#include "cli/run_command.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <iostream>

#include "base/utf8.hpp"
#include "cli/study_request.hpp"
#include "cli/unreadable.hpp"
#include "report/compare.hpp"
#include "study/memory.hpp"
#include "study/run_study.hpp"
#include "study/signals.hpp"

namespace depthscope::cli {
namespace {

constexpr size_t kLongestWord = 1000;

// As a POSIX shell reads it back. A list of thousands is left out: each of its runs would hold it.
// So is a file name that is not UTF-8, which an attribute cannot hold.
std::string shell_word(const std::string& word) {
  if (word.size() > kLongestWord || !is_utf8(word)) return "...";
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_.,/=+:").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_plain)) return word;
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? "'\\''" : std::string(1, c);
  return text + "'";
}

void note_final_decay(const std::vector<options::RunSpec>& runs) {
  for (const options::RunSpec& run : runs) {
    if (run.options.training.steps == 0 || !run.options.training.decays_to_the_end()) continue;
    std::cerr << "depthscope: a state kept under --schedule " << run.typed.at("schedule")
              << " cannot be continued, since the rates depend on --steps\n";
    return;
  }
}

int report_interruption(const study::Summary& summary, const study::Settings& settings) {
  std::cerr << fmt::format(
      "depthscope: interrupted, with {} of {} runs complete; the same command resumes\n",
      summary.complete.size(), summary.runs);
  if (summary.saved_work || !settings.require_progress) return 128 + study::stop_signal();
  std::cerr << "depthscope: nothing new was saved. A probe, or one step of a run, needs more time "
               "than this\n";
  return 1;
}

// Returns how many of the complete runs' files turned out to be damaged or gone.
size_t print_table(const study::Summary& summary, const StudyRequest& request) {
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
  report::write_text(std::cout, comparison, report::table_names());
  report_unreadable(comparison.unreadable);
  return comparison.unreadable.size();
}

}  // namespace

int run_command(const std::vector<std::string>& args) {
  const auto arguments = parse_flags(
      args, {"depthscope run [STUDY.toml | RUN.h5] [options]\n\n"
             "Runs a study, writes one HDF5 file for each run, and prints their comparison.\n"
             "Options that define a run take a comma list, and the study is their product. Flags\n"
             "replace the keys of a study file; a run file stands for the study that repeats it.\n"
             "Complete runs are skipped and interrupted ones resumed. Defaults are in brackets.",
             study_flags(),
             "  depthscope run --scheme post-ln,pre-ln,deepnorm --depth 10,100,1000 --out probe\n"
             "  depthscope run --depth 48 --steps 200 --lr 2e-4,1e-3 --seed 0,1,2 --out trained\n"
             "  depthscope run --scheme deepnorm --set 'alpha=default,(2*N)^0.5' --out alpha\n"
             "  depthscope run study.toml --memory 8G --shard 0/4\n"
             "  depthscope run trained/RUN.h5 --record-every 1 --out closer\n"});
  if (!arguments) return 0;
  StudyRequest request = study_request(*arguments);
  request.settings.command = "depthscope run";
  for (const std::string& arg : args) request.settings.command += " " + shell_word(arg);
  if (request.settings.keep_state) note_final_decay(request.runs);

  const study::Summary summary = study::run_study(request.runs, request.settings, request.memory);
  if (study::stop_requested()) return report_interruption(summary, request.settings);
  std::signal(SIGPIPE, SIG_DFL);  // `run | head` ends quietly
  const size_t failed = summary.failed + print_table(summary, request);
  if (failed == 0) return 0;
  std::cerr << fmt::format("depthscope: {} of {} runs failed\n", failed, summary.runs);
  return 1;
}

}  // namespace depthscope::cli
