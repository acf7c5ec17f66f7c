#include <fmt/format.h>

#include <iostream>
#include <new>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/version.hpp"
#include "cli/compare_command.hpp"
#include "cli/export_command.hpp"
#include "cli/plan_command.hpp"
#include "cli/plot_command.hpp"
#include "cli/run_command.hpp"
#include "cli/schemes_command.hpp"
#include "cli/search_command.hpp"

namespace depthscope::cli {
namespace {

struct Subcommand {
  std::string name;
  int (*function)(const std::vector<std::string>& args);
  std::string summary;
};

std::vector<Subcommand> subcommands() {
  return {
      {"run", run_command, "probe or train a grid of models (a study), and diagnose each run"},
      {"search", search_command,
       "find the best and the largest stable learning rate, or the greatest stable depth"},
      {"plan", plan_command,
       "list a study's runs with their size, memory and compute, without running them"},
      {"compare", compare_command,
       "summarise runs over seeds, as text, CSV, JSON, LaTeX or Markdown"},
      {"plot", plot_command, "draw the figures and write report.html"},
      {"export", export_command, "write the recorded statistics as CSV or JSON"},
      {"schemes", schemes_command,
       "list the residual schemes, such as Pre-LN, with their formulas and constants"},
  };
}

void print_help(std::ostream& out) {
  out << "depthscope measures whether a Transformer stays stable as it gets deep.\n\n"
         "Usage: depthscope COMMAND [options]\n\nCommands:\n";
  for (const Subcommand& command : subcommands()) {
    out << fmt::format("  {:<9}{}\n", command.name, command.summary);
  }
  out << "\n'depthscope COMMAND --help' lists a command's options; --version prints the version.\n"
         "\nExamples:\n"
         "  depthscope run --scheme post-ln,pre-ln,deepnorm --depth 10,100,1000 --out probe\n"
         "  depthscope run --depth 48 --steps 200 --lr 1e-3 --seed 0,1,2 --out trained\n"
         "  depthscope search --find lr --depth 12,48 --steps 100 --out rates\n"
         "  depthscope compare trained --baseline pre-ln\n"
         "  depthscope export probe --stat stream_variance > variance.csv\n";
}

int dispatch(const std::vector<std::string>& args) {
  if (args.empty()) {
    print_help(std::cerr);
    return 2;
  }
  const std::string& first = args.front();
  if (first == "help" && args.size() == 2 && args[1] != "help") {
    return dispatch({args[1], "--help"});
  }
  if (first == "--help" || first == "-h" || first == "help") {
    print_help(std::cout);
    return 0;
  }
  if (first == "--version") {
    std::cout << "depthscope " << version() << "\n";
    return 0;
  }
  std::vector<std::string> names;
  for (const Subcommand& command : subcommands()) names.push_back(command.name);
  return subcommands()[one_of("the command", first, names)].function(
      {args.begin() + 1, args.end()});
}

int fail(const char* message, int exit_code) {
  std::cerr << "depthscope: " << message << "\n";
  return exit_code;
}

}  // namespace
}  // namespace depthscope::cli

int main(int argc, char** argv) {
  using depthscope::cli::fail;
  try {
    const int exit_code = depthscope::cli::dispatch({argv + 1, argv + argc});
    return std::cout.flush() ? exit_code : fail("cannot write to standard output", 1);
  } catch (const depthscope::InputError& error) {
    return fail(error.what(), 2);
  } catch (const std::bad_alloc&) {
    return fail("out of memory", 1);
  } catch (const std::exception& error) {
    return fail(error.what(), 1);
  }
}
