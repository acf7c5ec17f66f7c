#include "render/text_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace depthscope::render {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestText = 13;
constexpr size_t kLongestWholeWord = 24;

size_t character_end(const std::string& text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && end < start + 4 && (text[end] & 0xC0) == 0x80) ++end;
  return end;
}

// A name such as "optimizer=adam" stays on one line.
size_t narrowest_width(const SheetColumn& column) {
  size_t width = kNarrowestText;
  for (const std::string& cell : column.cells) {
    for (const std::string& word : words_of(cell)) width = std::max(width, display_width(word));
  }
  return std::min(width, kLongestWholeWord);
}

// Narrows the widest text column, and when those have little left, the widest of all.
std::vector<size_t> fit_widths(const std::vector<SheetColumn>& columns) {
  std::vector<size_t> widths, narrowest;
  size_t total = 0;
  for (const SheetColumn& column : columns) {
    size_t width = 0;
    for (const Lines& lines : {heading_lines(column.heading), column.cells}) {
      for (const std::string& line : lines) width = std::max(width, display_width(line));
    }
    widths.push_back(std::min(width, kLineWidth));
    narrowest.push_back(narrowest_width(column));
    total += widths.back() + kGap;
  }
  for (; total > kLineWidth + kGap; --total) {
    const auto spare = [&](size_t c) {
      return std::pair(columns[c].is_text() && widths[c] > narrowest[c], widths[c]);
    };
    size_t widest = 0;
    for (size_t c = 1; c < columns.size(); ++c) {
      if (spare(c) > spare(widest)) widest = c;
    }
    --widths[widest];
  }
  return widths;
}

void write_paragraph(std::ostream& out, const std::string& text) {
  for (const std::string& line : wrap(text, kLineWidth)) out << line << "\n";
}

// Wraps cells until the lines fit.
void write_columns(std::ostream& out, const std::vector<SheetColumn>& columns) {
  const std::vector<size_t> widths = fit_widths(columns);

  const auto write_row = [&](const auto& lines_of, bool sit_on_bottom) {
    std::vector<Lines> cells;
    size_t height = 0;
    for (size_t c = 0; c < columns.size(); ++c) {
      cells.push_back(lines_of(c));
      height = std::max(height, cells.back().size());
    }
    for (Lines& cell : cells) {
      cell.insert(sit_on_bottom ? cell.begin() : cell.end(), height - cell.size(), "");
    }
    for (size_t y = 0; y < height; ++y) {
      std::string line;
      for (size_t c = 0; c < columns.size(); ++c) {
        const std::string& text = cells[c][y];
        const std::string padding(widths[c] - std::min(widths[c], display_width(text)), ' ');
        line += columns[c].is_text() ? text + padding : padding + text;
        line.append(kGap, ' ');
      }
      out << line.substr(0, line.find_last_not_of(' ') + 1) << "\n";
    }
  };
  if (!std::ranges::all_of(columns, &std::string::empty, &SheetColumn::heading)) {
    write_row([&](size_t c) { return heading_lines(columns[c].heading, widths[c]); }, true);
    write_row([&](size_t c) { return Lines{std::string(widths[c], '-')}; }, true);
  }
  for (size_t r = 0; r < columns[0].cells.size(); ++r) {
    write_row([&](size_t c) { return wrap(columns[c].cells[r], widths[c]); }, false);
  }
}

void write_sheet(std::ostream& out, const Sheet& sheet) {
  std::vector<SheetColumn> columns = sheet.columns;
  columns.front().heading.clear();
  blank_repeats(columns.front().cells);
  write_paragraph(out, sheet.title.words + sheet.title.name);
  write_columns(out, columns);
  if (!sheet.legend.empty()) write_paragraph(out, sheet.legend);
}

void write_statements(std::ostream& out, const Title& title, const Statements& lines) {
  std::vector<SheetColumn> columns(2, {"", {}, Content::words});
  for (const auto& [name, sentences] : lines) {
    columns[0].cells.push_back(name);
    columns[1].cells.push_back(sentences);
  }
  write_paragraph(out, title.words + title.name);
  write_columns(out, columns);
}

void write_findings(std::ostream& out, const std::vector<Finding>& findings) {
  out << "Answer\n";
  for (const Finding& finding : findings) {
    write_paragraph(out, finding.conclusion);
    if (finding.evidence.empty()) continue;
    for (const std::string& line : wrap(finding.evidence, kLineWidth - 4)) {
      out << "    " << line << "\n";
    }
  }
}

}  // namespace

size_t display_width(const std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return text.size();
  // fmt pads by display width, which is at most the length in bytes.
  return text.size() - (fmt::formatted_size("{:{}}", text, text.size()) - text.size());
}

std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  std::vector<std::string> words;
  std::istringstream in(text);
  for (std::string word; in >> word;) words.push_back(word);
  return words;
}

Lines wrap(const std::string& text, size_t width) {
  Lines lines(1);
  const std::vector<std::string> words = words_of(text);
  for (size_t w = 0; w < words.size(); ++w) {
    std::string word = words[w];
    // In a list such as "2 healthy, 1 dead", a count stays with its word.
    const bool is_count = word.find_first_not_of("0123456789") == std::string::npos;
    if (is_count && lines.back().ends_with(',') && w + 1 < words.size()) word += " " + words[++w];
    if (!lines.back().empty()) {
      if (display_width(lines.back()) + 1 + display_width(word) <= width) {
        lines.back() += " " + word;
        continue;
      }
      lines.emplace_back();
    }
    size_t used = 0;
    for (size_t start = 0; start < word.size(); start = character_end(word, start)) {
      const std::string character = word.substr(start, character_end(word, start) - start);
      if (used + display_width(character) > width && used > 0) {
        lines.emplace_back();
        used = 0;
      }
      lines.back() += character;
      used += display_width(character);
    }
  }
  return lines;
}

Lines heading_lines(const std::string& heading, size_t width) {
  Lines lines;
  std::istringstream parts(heading);
  for (std::string part; std::getline(parts, part);) {
    for (const std::string& line : wrap(part, width)) lines.push_back(line);
  }
  return lines;
}

void blank_repeats(std::vector<std::string>& cells) {
  for (size_t r = cells.size(); r-- > 1;) {
    if (cells[r] == cells[r - 1]) cells[r].clear();
  }
}

const Layout kTerminal{write_paragraph, write_sheet, write_statements, write_findings, false};

}  // namespace depthscope::render
