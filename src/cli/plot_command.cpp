// Checks the command line, then becomes the Python package's process.
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/commands.hpp"
#include "hub/python.hpp"
#include "store/folder.hpp"

namespace depthscope::cli {
namespace {

namespace fs = std::filesystem;

Usage plot_usage() {
  return {
      "depthscope plot PATH... [options]\n\n"
      "Draws the figures, writes report.html and prints its path. A PATH is a run file or a\n"
      "study folder. Plotting needs the Python package depthscope. It uses the interpreter named\n"
      "in DEPTHSCOPE_PYTHON, or else the python3 beside this program, or else the one on $PATH.",
      {{"out,o", "DIR", "The folder to write to. Files of the same names are replaced.",
        "report, in the first PATH's folder"},
       {"format", "NAME,...", "The figures' file formats: any of png, svg and pdf.", "png"},
       {"figures", "NAME,...",
        "The figures to draw, or `all`. For a name that the study lacks, the error lists those it "
        "has.\nThe names include summary, loss, depth-eval_loss, differences, rates, "
        "rates-by-OPTION, stability-map, unstable-loss, signal, pretrained-N and speed. For the "
        "main statistics there are layers-STAT (through the network at step 0), layers-STAT-last, "
        "steps-STAT (during training), heat-STAT (both) and scaling-STAT (against depth).",
        "up to ten that bear on the answer"},
       {"baseline", "WHICH", "Add differences from these runs, as in `compare`."},
       {"against", "OPTION", "The numeric option to plot against.", "depth"}},
      "  depthscope plot results/demo\n"
      "  depthscope plot results/demo --baseline pre-ln --format png,pdf --out paper\n"};
}

int plot_files(const Arguments& arguments) {
  const std::vector<std::string>& paths = arguments.positional;
  if (paths.empty()) throw InputError("plot needs a run file or a study folder");
  store::run_files({paths.begin(), paths.end()});
  const fs::path folder =
      fs::is_directory(paths[0]) ? fs::path(paths[0]) : fs::path(paths[0]).parent_path();

  std::error_code no_proc;  // then the package looks for this program on PATH
  const fs::path program = fs::read_symlink("/proc/self/exe", no_proc);
  if (!no_proc) setenv("DEPTHSCOPE_EXECUTABLE", program.c_str(), 1);

  std::vector<std::string> command{"--out=" + arguments.value("out", folder / "report")};
  const std::vector<std::string> formats{"png", "svg", "pdf"};
  for (const std::string& format : arguments.list("format")) {
    command.push_back("--format=" + formats[one_of("--format", format, formats)]);
  }
  for (const std::string& name : arguments.list("figures")) command.push_back("--figure=" + name);
  for (const char* flag : {"baseline", "against"}) {
    if (arguments.has(flag)) command.push_back(fmt::format("--{}={}", flag, arguments.value(flag)));
  }
  command.emplace_back("--");
  command.insert(command.end(), paths.begin(), paths.end());

  hub::become_plot(command);
}

}  // namespace

Command plot_command() {
  return {"plot", "draw the figures and write report.html", plot_usage, plot_files};
}

}  // namespace depthscope::cli
