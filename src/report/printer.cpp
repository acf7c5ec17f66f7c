#include "report/printer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "report/text_layout.hpp"

namespace depthscope::report {

Column key(const char* column) { return {column, number(column), false, true}; }

Show number(const char* column) {
  return [=](const Row& row) { return brief(row.number(column)); };
}

Show text(const char* column) {
  return [=](const Row& row) { return row.text(column); };
}

Show estimate(const char* column, const char* out_of, std::string (*spell)(const Estimate&)) {
  return [=](const Row& row) -> std::string {
    const Estimate value = row.estimate(column);
    if (value.count == 0) return "";
    const bool partial = static_cast<double>(value.count) < row.number(out_of);
    return spell(value) + (partial ? fmt::format(" n={}", value.count) : "");
  };
}

std::string plus_minus(const Estimate& value, int decimals, bool is_signed) {
  const auto fixed = [&](double x) {
    return std::abs(x) < 1e4 ? fmt::format("{:.{}f}", x, decimals) : brief(x);
  };
  const double mean = std::abs(value.mean) < 0.5 * std::pow(0.1, decimals) ? 0 : value.mean;
  return (is_signed && mean >= 0 ? "+" : "") + fixed(mean) +
         (std::isnan(value.high) ? "" : " ±" + fixed(value.high - value.mean));
}

std::string times(double factor) {
  if (std::isnan(factor)) return "";
  return "×" + (factor < 10 ? fmt::format("{:.2f}", factor) : brief(factor));
}

std::string times_over(const Estimate& value) {
  return brief(value.mean) + (std::isnan(value.high) ? "" : " " + times(value.high / value.mean));
}

std::string mean_only(const Estimate& value) { return brief(value.mean); }

std::string blocks(const Row& row) {
  const double encoder = row.number("encoder_blocks");
  return (encoder > 0 ? brief(encoder) + "+" : "") + brief(row.number("depth"));
}

std::string counts(const Row& row, std::initializer_list<std::pair<const char*, const char*>> all) {
  std::vector<std::string> parts;
  for (const auto& [column, words] : all) {
    if (row.number(column) > 0) parts.push_back(fmt::format("{} {}", row.number(column), words));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string verdicts(const Row& row) {
  return counts(row, {{"trained", "trained"},
                      {"stalled", "stalled"},
                      {"collapsed", "collapsed"},
                      {"diverged", "diverged"},
                      {"probe", "probe"},
                      {"interrupted", "interrupted"}}) +
         (row.number("nearly_identity") > 0 ? ", nearly the identity" : "") +
         (row.number("sees_future") > 0 ? ", sees its future" : "");
}

std::string diagnoses(const Row& row) {
  const std::string& worst = row.text("diagnosis");
  const double count = row.number(worst), runs = row.number("runs");
  return count == runs || count == 0 ? worst : fmt::format("{} {}/{}", worst, count, runs);
}

Table where(const Table& table, const std::function<bool(const Row&)>& test) {
  Table rows;
  std::ranges::copy_if(table, std::back_inserter(rows), test);
  return rows;
}

void Printer::paragraph(const std::string& text) {
  out_ << std::exchange(lead_, "\n");
  write_paragraph(out_, text);
}

void Printer::section(std::string title, const Table& rows, const std::vector<Column>& columns,
                      const std::string& legend) {
  if (rows.empty()) return;
  std::vector<TextColumn> shown{{"", {}, true}};
  for (size_t r = 0; r < rows.size(); ++r) {
    const bool repeated = r > 0 && rows[r].text("name") == rows[r - 1].text("name");
    shown[0].cells.push_back(repeated ? "" : rows[r].text("name"));
  }
  for (const Column& column : columns) {
    std::vector<std::string> cells;
    for (const Row& row : rows) cells.push_back(column.show(row));
    if (column.is_key && std::ranges::count(cells, cells[0]) == std::ssize(cells)) {
      if (!cells[0].empty()) title += fmt::format(", {} {}", column.heading, cells[0]);
    } else {
      shown.push_back({column.heading, std::move(cells), column.is_text});
    }
  }
  paragraph(title);
  write_columns(out_, std::move(shown));
  if (!legend.empty()) write_paragraph(out_, legend);
}

void Printer::statements(const std::string& title, const Statements& lines) {
  if (lines.empty()) return;
  std::vector<TextColumn> shown(2, {"", {}, true});
  for (const auto& [name, sentences] : lines) {
    shown[0].cells.push_back(name);
    shown[1].cells.push_back(sentences);
  }
  paragraph(title);
  write_columns(out_, std::move(shown));
}

}  // namespace depthscope::report
