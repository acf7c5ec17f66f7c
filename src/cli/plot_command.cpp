// Checks the command line, then becomes the Python package's process.
#include "cli/plot_command.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/flags.hpp"
#include "store/folder.hpp"

namespace depthscope::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHowToInstall =
    "plot needs the Python package depthscope. Install it with 'pip install .' in a clone of "
    "depthscope, and if that Python is not python3 on PATH, name it in DEPTHSCOPE_PYTHON.";

// The current folder is taken off the module path: a user's numpy.py must not be imported.
constexpr const char* kStartUp = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from depthscope.command import main
except ImportError as error:
    sys.exit(f"depthscope: {sys.executable}: {error}. {sys.argv[1]}")
sys.exit(main(sys.argv[2:]))
)";

Usage plot_usage() {
  return {
      "depthscope plot PATH... [options]\n\n"
      "Draws the figures, writes report.html and prints its path. A PATH is a run file or a\n"
      "study folder. It runs the Python named in DEPTHSCOPE_PYTHON, or else the python3\n"
      "beside this program, or else the one on PATH.",
      {{"out,o", "DIR", "default: the folder 'report' in the first PATH's folder"},
       {"format", "png,svg,pdf", "the figures' formats; default png"},
       {"baseline", "WHICH",
        "add differences from these runs, paired by seed: a scheme, a label or OPTION=VALUE"},
       {"against", "OPTION", "the numeric option to plot against; default depth"}},
      "  depthscope plot results/demo\n"
      "  depthscope plot results/demo --baseline pre-ln --format png,pdf --out paper\n"};
}

std::string find_python(const fs::path& program) {
  const char* named = std::getenv("DEPTHSCOPE_PYTHON");
  if (named != nullptr && *named != '\0') return named;
  // A self-contained wheel keeps the program elsewhere, and starts it from a script of its name.
  for (const fs::path& command : {program, fs::path(program_invocation_name)}) {
    const fs::path beside = command.parent_path() / "python3";
    if (command.has_parent_path() && fs::exists(beside)) return beside.string();
  }
  return "python3";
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

  std::vector<std::string> command{find_python(program), "-c", kStartUp, kHowToInstall,
                                   "--out=" + arguments->value("out", folder / "report")};
  const std::vector<std::string> formats{"png", "svg", "pdf"};
  for (const std::string& format : arguments->list("format")) {
    command.push_back("--format=" + formats[one_of("--format", format, formats)]);
  }
  for (const char* flag : {"baseline", "against"}) {
    if (arguments->has(flag))
      command.push_back(fmt::format("--{}={}", flag, arguments->value(flag)));
  }
  command.emplace_back("--");
  command.insert(command.end(), paths.begin(), paths.end());

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  throw std::runtime_error(
      fmt::format("cannot run {}: {}. {}", command[0], std::strerror(errno), kHowToInstall));
}

}  // namespace depthscope::cli
