#include "report/readable.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.hpp"

namespace depthscope::report {

std::vector<std::string> read_each(const std::vector<std::filesystem::path>& files,
                                   const std::function<void(const std::filesystem::path&)>& read) {
  std::vector<std::string> problems;
  for (const std::filesystem::path& file : files) {
    try {
      read(file);
    } catch (const InputError& error) {
      const std::string_view problem = error.what();
      std::error_code ignored;
      problems.push_back(fmt::format(
          "{}; it is left out. To make it again, {}repeat its `depthscope run`",
          problem.substr(0, problem.find('\n')), exists(file, ignored) ? "remove it and " : ""));
    }
  }
  if (!files.empty() && problems.size() == files.size()) {
    throw InputError(fmt::to_string(fmt::join(problems, "\n")));
  }
  return problems;
}

}  // namespace depthscope::report
