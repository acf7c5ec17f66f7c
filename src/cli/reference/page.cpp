#include "cli/reference/page.hpp"

#include <fmt/format.h>

#include "render/text_layout.hpp"

namespace depthscope::cli {
namespace {

// A table's cell ends at a bar even inside code.
std::string as_markdown(std::string_view text, bool in_table) {
  std::string markdown;
  bool in_code = false;
  for (const char c : text) {
    in_code ^= c == '`';
    if ((c == '|' && in_table) || (!in_code && (c == '*' || c == '<'))) markdown += '\\';
    markdown += c == '\n' ? ' ' : c;
  }
  return markdown;
}

}  // namespace

std::string as_code(std::string_view text) { return text.empty() ? "" : fmt::format("`{}`", text); }

Page::Page(std::string_view title) : markdown_(fmt::format("# {}\n", title)) {}

Page& Page::section(std::string_view title) {
  markdown_ += fmt::format("\n## {}\n", title);
  return *this;
}

Page& Page::paragraph(std::string_view text) {
  markdown_ += '\n';
  for (const std::string& line : render::wrap(as_markdown(text, false), render::kLineWidth)) {
    markdown_ += line + '\n';
  }
  return *this;
}

Page& Page::listing(std::string_view language, std::string_view lines) {
  markdown_ += fmt::format("\n```{}\n{}```\n", language, lines);
  return *this;
}

Page& Page::table(const Cells& headings) {
  markdown_ += '\n';
  row(headings);
  for (size_t i = 0; i < headings.size(); ++i) markdown_ += "|---";
  markdown_ += "|\n";
  return *this;
}

Page& Page::row(const Cells& cells) {
  for (const std::string& cell : cells) markdown_ += fmt::format("| {} ", as_markdown(cell, true));
  markdown_ += "|\n";
  return *this;
}

}  // namespace depthscope::cli
