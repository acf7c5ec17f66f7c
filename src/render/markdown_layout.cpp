// Tables and lists in GitHub's Markdown.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/utf8.hpp"
#include "render/text_layout.hpp"

namespace depthscope::render {
namespace {

// One line, in which no character is markup.
std::string markdown_text(const std::string& text) {
  std::string escaped;
  for (const char c : fmt::to_string(fmt::join(words_of(valid_utf8(text)), " "))) {
    if (std::string_view(R"(\`*_[]<>|~$&#^{})").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string markdown_bold(const std::string& text) { return "**" + markdown_text(text) + "**"; }

void write_markdown_paragraph(std::ostream& out, const std::string& text) {
  out << markdown_text(text) << "\n";
}

void write_markdown_title(std::ostream& out, const Title& title) {
  out << markdown_bold(title.words + title.name) << "\n\n";
}

void write_markdown_sheet(std::ostream& out, const Sheet& sheet) {
  const auto write_row = [&](const auto& cell_of) {
    for (const SheetColumn& column : sheet.columns) out << "| " << cell_of(column) << " ";
    out << "|\n";
  };
  write_markdown_title(out, sheet.title);
  write_row([](const SheetColumn& column) { return markdown_text(column.heading); });
  write_row([](const SheetColumn& column) { return column.is_text() ? ":--" : "--:"; });
  for (size_t r = 0; r < sheet.rows(); ++r) {
    write_row([=](const SheetColumn& column) {
      return (column.best.contains(r) ? markdown_bold : markdown_text)(column.cells[r]);
    });
  }
  // Without the empty line, the legend would be a row of the table.
  if (!sheet.legend.empty()) write_markdown_paragraph(out << "\n", sheet.legend);
}

void write_markdown_statements(std::ostream& out, const Title& title, const Statements& lines) {
  write_markdown_title(out, title);
  for (const auto& [name, sentences] : lines) {
    out << "- " << markdown_bold(name + ":") << " " << markdown_text(sentences) << "\n";
  }
}

void write_markdown_findings(std::ostream& out, const std::vector<Finding>& findings) {
  write_markdown_title(out, {"Answer"});
  for (const Finding& finding : findings) {
    out << "- " << markdown_bold(finding.conclusion) << " " << markdown_text(finding.evidence)
        << "\n";
  }
}

}  // namespace

const Layout kMarkdown{write_markdown_paragraph, write_markdown_sheet, write_markdown_statements,
                       write_markdown_findings, true};

}  // namespace depthscope::render
