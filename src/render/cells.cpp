#include "render/cells.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/utf8.hpp"

namespace depthscope::render {
namespace {

bool reads_as_formula(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return false;
  if (std::string_view("=+-@\t\r").find(text[first]) == std::string_view::npos) return false;
  double number = 0;
  const char *begin = text.data(), *end = begin + text.size();
  return std::from_chars(begin, end, number).ptr != end || !std::isfinite(number);
}

}  // namespace

std::string csv_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Inf" : "-Inf";
  return fmt::format("{}", value);
}

std::string json_number(double value) {
  return std::isfinite(value) ? csv_number(value) : '"' + csv_number(value) + '"';
}

std::string csv_text(std::string_view text) {
  // Spreadsheets in many locales also split at a semicolon or a tab.
  const bool quoted = text.find_first_of(",\"\n\r;\t") != std::string_view::npos;
  std::string cell = quoted ? "\"" : "";
  if (reads_as_formula(text)) cell += '\'';
  for (const char c : valid_utf8(text)) cell.append(c == '"' ? 2 : 1, c);
  if (quoted) cell += '"';
  return cell;
}

}  // namespace depthscope::render
