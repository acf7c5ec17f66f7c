#include "report/given.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/json.hpp"

namespace depthscope::report {

std::map<std::string, std::string> read_given(const store::Reader& file) {
  try {
    return strings_from_json(file.text("given"));
  } catch (const std::invalid_argument& error) {
    throw InputError(fmt::format("'{}' is damaged: 'given' is not JSON ({})", file.path().string(),
                                 error.what()));
  }
}

}  // namespace depthscope::report
