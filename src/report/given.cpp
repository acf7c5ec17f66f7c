#include "report/given.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/json.hpp"

namespace depthscope::report {
namespace {

std::map<std::string, std::string> read_choices(const store::Reader& file, const char* attribute) {
  try {
    return strings_from_json(file.text(attribute));
  } catch (const std::invalid_argument& error) {
    throw InputError(fmt::format("'{}' is damaged: '{}' is not JSON ({})", file.path().string(),
                                 attribute, error.what()));
  }
}

}  // namespace

std::map<std::string, std::string> read_given(const store::Reader& file) {
  return read_choices(file, "given");
}

std::map<std::string, std::string> read_derived(const store::Reader& file) {
  if (!file.attributes().contains("derived")) return {};
  return read_choices(file, "derived");
}

}  // namespace depthscope::report
