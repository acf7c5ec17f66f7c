// Checks the command line, then becomes the Python package's process.
#include "cli/plot_command.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/flags.hpp"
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
      {{"out,o", "DIR",
        "the folder to write to (default: 'report' inside the first PATH's folder)"},
       {"format", "png,svg,pdf", "the figures' file formats, comma-separated (default: png)"},
       {"figures", "NAME,...",
        "the figures to draw, or `all` (default: up to ten that bear on the answer)"},
       {"baseline", "WHICH",
        "add each run's difference from a baseline run with the same seed. WHICH is a scheme, a "
        "label or OPTION=VALUE"},
       {"against", "OPTION", "the numeric option to plot against (default: depth)"}},
      "  depthscope plot results/demo\n"
      "  depthscope plot results/demo --baseline pre-ln --format png,pdf --out paper\n"};
}

}  // namespace

int plot_command(const std::vector<std::string>& args) {
  const std::optional<Arguments> arguments = parse_flags(args, plot_usage());
  if (!arguments) return 0;
  const std::vector<std::string>& paths = arguments->positional;
  if (paths.empty()) throw InputError("plot needs a run file or a study folder");
  store::run_files({paths.begin(), paths.end()});
  const fs::path folder =
      fs::is_directory(paths[0]) ? fs::path(paths[0]) : fs::path(paths[0]).parent_path();

  std::error_code no_proc;  // then the package looks for this program on PATH
  const fs::path program = fs::read_symlink("/proc/self/exe", no_proc);
  if (!no_proc) setenv("DEPTHSCOPE_EXECUTABLE", program.c_str(), 1);

  std::vector<std::string> command{"--out=" + arguments->value("out", folder / "report")};
  const std::vector<std::string> formats{"png", "svg", "pdf"};
  for (const std::string& format : arguments->list("format")) {
    command.push_back("--format=" + formats[one_of("--format", format, formats)]);
  }
  for (const std::string& name : arguments->list("figures")) command.push_back("--figure=" + name);
  for (const char* flag : {"baseline", "against"}) {
    if (arguments->has(flag))
      command.push_back(fmt::format("--{}={}", flag, arguments->value(flag)));
  }
  command.emplace_back("--");
  command.insert(command.end(), paths.begin(), paths.end());

  hub::become_plot(command);
}

}  // namespace depthscope::cli
