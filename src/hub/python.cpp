#include "hub/python.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/error.hpp"
#include "base/names.hpp"

namespace depthscope::hub {
namespace {

// Each is given the advice on installing, and then its arguments. The current folder is taken off
// the module path: a user's numpy.py must not be imported.
constexpr const char* kPlot = R"(import sys
sys.path[:] = filter(None, sys.path)
try:
    from depthscope.report.command import main
except ImportError as error:
    sys.exit(f"depthscope: {sys.executable}: {error}. {sys.argv[1]}")
sys.exit(main(sys.argv[2:]))
)";
constexpr const char* kHelper = R"(import sys
sys.path[:] = filter(None, sys.path)
import importlib.util
try:
    package = importlib.util.find_spec("depthscope")
    if package is None or package.origin is None:
        raise ImportError("No module named 'depthscope'")
    sys.modules["depthscope"] = importlib.util.module_from_spec(package)
    from depthscope.inputs.helper import main
    sys.exit(main(sys.argv[2:]))
except ImportError as error:
    print(f"{sys.executable}: {error}. {sys.argv[1]}")
    sys.exit(2)
)";
constexpr size_t kAdviceArgument = 3;

std::string find_python() {
  const char* named = std::getenv("DEPTHSCOPE_PYTHON");
  if (named != nullptr && *named != '\0') return named;
  std::error_code no_proc;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", no_proc);
  // A self-contained wheel keeps the program elsewhere, and starts it from a script of its name.
  for (const auto& command : {program, std::filesystem::path(program_invocation_name)}) {
    const std::filesystem::path beside = command.parent_path() / "python3";
    if (command.has_parent_path() && std::filesystem::exists(beside)) return beside.string();
  }
  return "python3";
}

std::vector<char*> argv_of(std::vector<std::string>& command) {
  std::vector<char*> argv(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) argv[i] = command[i].data();
  return argv;
}

std::string cannot_run(const std::vector<std::string>& command, int error) {
  return fmt::format("cannot run {}: {}. {}", command[0], std::strerror(error),
                     command[kAdviceArgument]);
}

std::vector<std::string> python_command(const char* code, const std::string& purpose,
                                        const std::vector<std::string>& arguments) {
  std::vector<std::string> command{
      find_python(), "-c", code,
      purpose +
          " needs the Python package depthscope. Install it with 'pip install .' in a clone of "
          "depthscope, and if that Python is not python3 on PATH, name it in DEPTHSCOPE_PYTHON."};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

}  // namespace

void become_plot(const std::vector<std::string>& arguments) {
  std::vector<std::string> command = python_command(kPlot, "plot", arguments);
  execvp(command[0].c_str(), argv_of(command).data());
  throw std::runtime_error(cannot_run(command, errno));
}

std::string ask_python(const std::string& origin, const std::vector<std::string>& arguments) {
  std::vector<std::string> command =
      python_command(kHelper, "Downloading, tokenising or reading a corpus", arguments);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error(cannot_run(command, errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, command[0].c_str(), &actions, nullptr, argv_of(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string printed;
  std::array<char, 4096> part{};
  for (ssize_t count = 0; (count = read(ends[0], part.data(), part.size())) > 0;) {
    printed.append(part.data(), count);
  }
  close(ends[0]);
  if (error != 0) throw InputError(fmt::format("{}: {}", origin, cannot_run(command, error)));
  int status = 0;
  waitpid(child, &status, 0);
  if (status == 0) return std::string(trimmed(printed));
  if (printed.empty()) throw std::runtime_error(fmt::format("{}: {} failed", origin, command[0]));
  throw InputError(fmt::format("{}: {}", origin, trimmed(printed)));
}

}  // namespace depthscope::hub
