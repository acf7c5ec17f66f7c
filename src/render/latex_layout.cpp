// Tables for LaTeX with booktabs, each of which fits a page. All else is written as comments.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "base/utf8.hpp"
#include "render/latex_text.hpp"
#include "render/text_layout.hpp"

namespace depthscope::render {
namespace {

struct Font {
  const char* command;
  double page_width;
};

// Widths are in ems of the font. The class `article` has the narrowest of the usual pages.
constexpr Font kUsualFont{R"(\footnotesize)", 38.8}, kSmallestFont{R"(\scriptsize)", 43};
constexpr double kColumnGap = 0.76;      // twice a \tabcolsep of 3pt
constexpr double kLongestUnbroken = 10;  // of the phrases in a list such as "2 healthy, 1 dead"
constexpr double kBoldWidening = 1.15;
constexpr double kFilledShare = 0.75;  // of a wrapped line, on average
constexpr double kLinesPerTable = 32;  // which leave room on the page for the caption

struct Placed {
  const SheetColumn* column;
  double natural_width, least_width, width;
};

struct Placement {
  std::vector<Placed> columns;
  Font font = kUsualFont;
};

Placed placed(const SheetColumn& column) {
  double heading = 0, cells = 0, longest_phrase = 0;
  for (const std::string& line : heading_lines(column.heading)) {
    heading = std::max(heading, printed_width(line));
  }
  for (size_t r = 0; r < column.cells.size(); ++r) {
    const double widening = column.best.contains(r) ? kBoldWidening : 1;
    cells = std::max(cells, widening * printed_width(column.cells[r]));
    std::istringstream phrases(column.cells[r]);
    for (std::string phrase; std::getline(phrases, phrase, ',');) {
      longest_phrase = std::max(longest_phrase, printed_width(phrase));
    }
  }
  const double natural = std::max(heading, cells);
  // A long text keeps more room, or its rows would be many lines high.
  const double wrapped = std::max({heading, std::min(longest_phrase, kLongestUnbroken),
                                   std::min(cells, kUsualFont.page_width) / 3});
  const bool may_wrap = column.is_text() && column.best.empty();
  return {&column, natural, may_wrap ? std::min(natural, wrapped) : natural, natural};
}

// Narrows the widest columns of text. Returns whether the table then fits.
bool narrow_to_page(Placement& table, const Font& font) {
  constexpr double kStep = 0.25;
  const auto add = [](double sum, const Placed& one) { return sum + one.width + kColumnGap; };
  const auto spare = [](const Placed& one) { return one.width > one.least_width ? one.width : 0; };
  table.font = font;
  for (Placed& one : table.columns) {
    one.width = std::max(one.least_width, std::min(one.natural_width, font.page_width));
  }
  while (std::accumulate(table.columns.begin(), table.columns.end(), -kColumnGap, add) >
         font.page_width) {
    Placed& widest = *std::ranges::max_element(table.columns, {}, spare);
    if (spare(widest) == 0) return false;
    widest.width = std::max(widest.least_width, widest.width - kStep);
  }
  return true;
}

// Deals the columns of values evenly to as few tables as will fit.
std::vector<Placement> place_columns(const Sheet& sheet) {
  const size_t values = std::ranges::count(sheet.columns, false, &SheetColumn::identifies);
  for (size_t count = 1;; ++count) {
    std::vector<Placement> tables(count);
    size_t dealt = 0;
    for (const SheetColumn& column : sheet.columns) {
      if (column.identifies) {
        for (Placement& table : tables) table.columns.push_back(placed(column));
      } else {
        tables[dealt++ * count / values].columns.push_back(placed(column));
      }
    }
    size_t fitting = 0;
    for (Placement& table : tables) {
      if (narrow_to_page(table, kUsualFont) || narrow_to_page(table, kSmallestFont)) ++fitting;
    }
    if (fitting == count || count >= values) return tables;
  }
}

// The row after the last that fits in a table that begins with row `first`.
size_t end_of_page(const Placement& table, size_t first) {
  const size_t rows = table.columns.front().column->cells.size();
  double lines = 0;
  for (size_t r = first; r < rows; ++r) {
    double height = 1;
    for (const Placed& one : table.columns) {
      const double width = printed_width(one.column->cells[r]);
      if (width > one.width) height = std::max(height, std::ceil(width / one.width / kFilledShare));
    }
    lines += height;
    if (lines > kLinesPerTable && r > first) return r;
  }
  return rows;
}

std::string latex_cell(const Placed& place, const std::string& text, bool is_best) {
  const auto spell = place.column->content == Content::names ? latex_name : latex_words;
  if (is_best) return R"(\textbf{\boldmath )" + spell(text) + "}";
  if (printed_width(text) <= place.width) return spell(text);
  std::vector<std::string> words = words_of(text);
  for (std::string& word : words) {
    // TeX cannot hyphenate a file name, so a word that is wider than its column may break anywhere.
    Lines pieces = printed_width(word) > place.width ? wrap(word, 1) : Lines{word};
    std::ranges::transform(pieces, pieces.begin(), spell);
    word = fmt::to_string(fmt::join(pieces, R"(\allowbreak{})"));
  }
  return fmt::format(R"(\parbox[t]{{{:.1f}em}}{{\raggedright {}\strut}})", place.width,
                     fmt::join(words, " "));
}

void write_latex_row(std::ostream& out, const std::vector<std::string>& cells) {
  out << fmt::format("    {} \\\\\n", fmt::join(cells, " & "));
}

void write_latex_headings(std::ostream& out, const Placement& table) {
  std::vector<Lines> headings;
  headings.reserve(table.columns.size());
  for (const Placed& one : table.columns) headings.push_back(heading_lines(one.column->heading));
  for (size_t left = std::ranges::max(headings, {}, &Lines::size).size(); left > 0; --left) {
    std::vector<std::string> cells;
    cells.reserve(headings.size());
    for (const Lines& lines : headings) {
      cells.push_back(left > lines.size() ? "" : latex_words(lines[lines.size() - left]));
    }
    write_latex_row(out, cells);
  }
}

void write_tabular(std::ostream& out, const Placement& table, size_t first, size_t end) {
  out << R"(  \begin{tabular}{@{})";
  for (const Placed& one : table.columns) out << (one.column->is_text() ? "l" : "r");
  out << "@{}}\n    \\toprule\n";
  write_latex_headings(out, table);
  out << "    \\midrule\n";
  const std::vector<std::string>& all_names = table.columns.front().column->cells;
  std::vector<std::string> names(all_names.begin() + first, all_names.begin() + end);
  blank_repeats(names);
  for (size_t r = first; r < end; ++r) {
    std::vector<std::string> cells;
    for (const Placed& one : table.columns) {
      const std::string& text = cells.empty() ? names[r - first] : one.column->cells[r];
      cells.push_back(latex_cell(one, text, one.column->best.contains(r)));
    }
    write_latex_row(out, cells);
  }
  out << "    \\bottomrule\n  \\end{tabular}\n";
}

void write_latex_sheet(std::ostream& out, const Sheet& sheet) {
  std::string title = latex_words(sheet.title.words);
  if (!sheet.title.name.empty()) title += " " + latex_name(sheet.title.name);
  std::string ending = sheet.legend.empty() ? "." : ". " + latex_words(sheet.legend);
  const char* lead = "";
  for (const Placement& table : place_columns(sheet)) {
    for (size_t first = 0, end = 0; first < sheet.rows(); first = end) {
      end = end_of_page(table, first);
      out << std::exchange(lead, "\n") << "\\begin{table}[htbp]\n"
          << "  \\caption{" << title << std::exchange(ending, ", continued.") << "}\n"
          << "  \\smallskip\\centering" << table.font.command << "\\setlength{\\tabcolsep}{3pt}\n";
      write_tabular(out, table, first, end);
      out << "\\end{table}\n";
    }
  }
}

void write_latex_comment(std::ostream& out, const std::string& text) {
  for (const std::string& line : wrap(valid_utf8(text), kLineWidth - 2)) {
    out << "% " << line << "\n";
  }
}

void write_latex_statements(std::ostream& out, const Title& title, const Statements& lines) {
  write_latex_comment(out, title.words + title.name);
  for (const auto& [name, sentences] : lines) {
    write_latex_comment(out, fmt::format("{}: {}", name, sentences));
  }
}

void write_latex_findings(std::ostream& out, const std::vector<Finding>& findings) {
  write_latex_comment(out, "Answer");
  for (const Finding& finding : findings) {
    write_latex_comment(out, finding.conclusion + " " + finding.evidence);
  }
}

}  // namespace

const Layout kLatex{write_latex_comment, write_latex_sheet, write_latex_statements,
                    write_latex_findings, true};

}  // namespace depthscope::render
