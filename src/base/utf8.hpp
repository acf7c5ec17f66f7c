// Run files and tables hold UTF-8, which a file name or an argument need not be.
#pragma once

#include <string>
#include <string_view>

namespace depthscope {

// The text with U+FFFD for each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

inline bool is_utf8(std::string_view text) { return valid_utf8(text) == text; }

}  // namespace depthscope
