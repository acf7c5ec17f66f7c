// Cells of CSV and JSON tables. In their text, a byte that is not UTF-8 becomes U+FFFD.
#pragma once

#include <string>
#include <string_view>

#include "base/json.hpp"

namespace depthscope::render {

// The shortest digits that read back as the same double; NaN, Inf and -Inf are spelt so.
std::string csv_number(double value);

// The same, with the three that JSON lacks as strings.
std::string json_number(double value);

// Quoted as in RFC 4180 where needed. Text that a spreadsheet would take for a formula (it starts
// with = + - @, a tab or a carriage return) gets an apostrophe in front, unless it is a number.
std::string csv_text(std::string_view text);

}  // namespace depthscope::render
