#include "runs/readable.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <regex>

#include "base/error.hpp"

namespace depthscope::runs {

namespace {

// Only a file that is named as a run's can be made again. Any other may be the user's own.
std::string advice_on(const std::filesystem::path& file) {
  static const std::regex run_name(R"(.*-[0-9a-f]{12}\.h5)");
  if (!std::regex_match(file.filename().string(), run_name)) return "";
  std::error_code ignored;
  return fmt::format(". To make it again, {}repeat its `depthscope run`",
                     exists(file, ignored) ? "remove it and " : "");
}

}  // namespace

std::vector<std::string> read_each(const std::vector<std::filesystem::path>& files,
                                   const std::function<void(const std::filesystem::path&)>& read) {
  std::vector<std::string> problems;
  for (const std::filesystem::path& file : files) {
    try {
      read(file);
    } catch (const InputError& error) {
      const std::string_view problem = error.what();
      problems.push_back(fmt::format("{}; it is left out{}", problem.substr(0, problem.find('\n')),
                                     advice_on(file)));
    }
  }
  if (!files.empty() && problems.size() == files.size()) {
    throw InputError(fmt::to_string(fmt::join(problems, "\n")));
  }
  return problems;
}

}  // namespace depthscope::runs
