#include "hub/json_file.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "hub/pinned_file.hpp"

namespace depthscope::hub {
namespace {

// The library's parser takes any depth, but it copies and compares by recursion.
bool is_nested_too_deep(std::string_view text) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMostJsonNesting; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kMostJsonNesting;
}

}  // namespace

Json parse_object(std::string_view text, const std::string& name) {
  if (is_nested_too_deep(text)) {
    throw InputError(fmt::format("{} is nested more than {} deep", name, kMostJsonNesting));
  }
  try {
    Json object = Json::parse(text);
    if (object.is_object()) return object;
  } catch (const Json::exception& error) {
    // What follows would repeat the input, at any length.
    const std::string_view cause = error.what();
    const std::string_view place = cause.substr(0, std::min(cause.find(':'), cause.find('\'')));
    throw InputError(fmt::format("{} is not JSON: {}", name, place.substr(place.find(' ') + 1)));
  }
  throw InputError(name + " is not a JSON object");
}

std::string read_text(const std::string& origin, const std::filesystem::path& path,
                      int64_t most_bytes) {
  const PinnedFile file(origin, path);
  if (file.size() > most_bytes) {
    throw InputError(fmt::format("{} has {} bytes, but may have at most {} MiB", file.name(),
                                 file.size(), most_bytes >> 20));
  }
  return file.text(0, file.size());
}

std::string shown(const Json& value) {
  constexpr size_t kLongest = 120;
  const std::string text = value.dump(-1, ' ', true, Json::error_handler_t::replace);
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

}  // namespace depthscope::hub
