#include "report/text_layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace depthscope::report {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestText = 13;

using Lines = std::vector<std::string>;

size_t character_end(const std::string& text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && end < start + 4 && (text[end] & 0xC0) == 0x80) ++end;
  return end;
}

// Breaks between words, and inside those that are too long. Control characters count as spaces,
// so a label cannot move the cursor.
Lines wrap(std::string text, size_t width) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  Lines lines(1);
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    // In a list such as "2 trained, 1 diverged", a count stays with its word.
    const bool is_count = word.find_first_not_of("0123456789") == std::string::npos;
    if (std::string next; is_count && lines.back().ends_with(',') && words >> next)
      word += " " + next;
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

// Narrows the widest text column, and when those have little left, the widest of all.
std::vector<size_t> fit_widths(const std::vector<TextColumn>& columns) {
  std::vector<size_t> widths;
  size_t total = 0;
  for (const TextColumn& column : columns) {
    size_t width = 0;
    for (const Lines& lines : {heading_lines(column.heading, kLineWidth), column.cells}) {
      for (const std::string& line : lines) width = std::max(width, display_width(line));
    }
    widths.push_back(std::min(width, kLineWidth));
    total += widths.back() + kGap;
  }
  for (; total > kLineWidth + kGap; --total) {
    const auto spare = [&](size_t c) {
      return std::pair(columns[c].is_text && widths[c] > kNarrowestText, widths[c]);
    };
    size_t widest = 0;
    for (size_t c = 1; c < columns.size(); ++c) {
      if (spare(c) > spare(widest)) widest = c;
    }
    --widths[widest];
  }
  return widths;
}

}  // namespace

size_t display_width(const std::string& text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return text.size();
  // fmt pads by display width, which is at most the length in bytes.
  return text.size() - (fmt::formatted_size("{:{}}", text, text.size()) - text.size());
}

void write_paragraph(std::ostream& out, const std::string& text) {
  for (const std::string& line : wrap(text, kLineWidth)) out << line << "\n";
}

void write_columns(std::ostream& out, std::vector<TextColumn> columns) {
  std::erase_if(columns, [](const TextColumn& column) {
    return std::ranges::all_of(column.cells, &std::string::empty);
  });
  if (columns.empty()) return;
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
        line += columns[c].is_text ? text + padding : padding + text;
        line.append(kGap, ' ');
      }
      out << line.substr(0, line.find_last_not_of(' ') + 1) << "\n";
    }
  };
  if (!std::ranges::all_of(columns, &std::string::empty, &TextColumn::heading)) {
    write_row([&](size_t c) { return heading_lines(columns[c].heading, widths[c]); }, true);
    write_row([&](size_t c) { return Lines{std::string(widths[c], '-')}; }, true);
  }
  for (size_t r = 0; r < columns[0].cells.size(); ++r) {
    write_row([&](size_t c) { return wrap(columns[c].cells[r], widths[c]); }, false);
  }
}

}  // namespace depthscope::report
