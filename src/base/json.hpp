// JSON text and flat objects, for code that need not include the library.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace depthscope {

// `text` in quotes, escaped. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(std::string_view text);

// An object whose values are all strings, written on one line with a space after each separator.
// The reader throws std::invalid_argument for anything else.
std::string to_json(const std::map<std::string, std::string>& object);
std::map<std::string, std::string> strings_from_json(std::string_view json);

}  // namespace depthscope
