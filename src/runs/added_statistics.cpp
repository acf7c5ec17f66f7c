#include "runs/added_statistics.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace depthscope::runs {

AddedStatistics read_added_statistics(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file) {
    throw InputError(fmt::format("--added: cannot read '{}': {}", path.string(),
                                 std::generic_category().message(errno)));
  }
  try {
    return nlohmann::json::parse(file).get<AddedStatistics>();
  } catch (const std::exception& error) {
    throw InputError(fmt::format(
        R"(--added: '{}' must be JSON such as {{"RUN": {{"NAME": [[step, sublayer, value]]}}}}: {})",
        path.string(), error.what()));
  }
}

}  // namespace depthscope::runs
