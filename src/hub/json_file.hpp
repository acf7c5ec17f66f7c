// JSON that other programs wrote. Only this layer's sources include this header.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

namespace depthscope::hub {

using Json = nlohmann::json;

inline constexpr int kMostJsonNesting = 32;

// Throws an InputError that starts with `name` unless the text is one JSON object.
Json parse_object(std::string_view text, const std::string& name);

// The whole of a file of at most `most_bytes`. Messages start with `origin`.
std::string read_text(const std::string& origin, const std::filesystem::path& path,
                      int64_t most_bytes);

// On one line, and cut short for a message.
std::string shown(const Json& value);

}  // namespace depthscope::hub
