#include "render/printer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "render/text_layout.hpp"

namespace depthscope::render {
namespace {

// Rows whose means print alike share a win. If all rows of a contest do, none is marked.
std::set<size_t> best_rows(const Table& rows, const std::vector<std::string>& cells,
                           const Ranking& ranking) {
  std::map<std::string, std::vector<size_t>> contests;
  for (size_t r = 0; r < rows.size(); ++r) contests[rows[r].standing.contest].push_back(r);
  contests.erase("");
  const auto score = [&](size_t r) { return ranking.score(rows[r]); };
  const auto printed_mean = [&](size_t r) { return cells[r].substr(0, cells[r].find(' ')); };
  std::set<size_t> best;
  for (auto& [contest, rivals] : contests) {
    const size_t entered = rivals.size();
    std::erase_if(rivals, [&](size_t r) {
      return !rows[r].standing.can_win || cells[r].empty() || std::isnan(score(r));
    });
    if (rivals.empty()) continue;
    const std::string winning = printed_mean(std::ranges::min(rivals, {}, score));
    std::erase_if(rivals, [&](size_t r) { return printed_mean(r) != winning; });
    if (rivals.size() < entered) best.insert(rivals.begin(), rivals.end());
  }
  return best;
}

// What a table's means rest on, so that its legend speaks only of intervals that it has.
class Means {
 public:
  void add(int64_t seeds, const std::string& cell) {
    if (cell.empty()) return;
    seeds_.insert(seeds);
    for (const char* sign : {kPlusMinus, kTimesOver, kCountOfValues}) {
      if (cell.find(sign) != std::string::npos) signs_.insert(sign);
    }
  }

  void explain(std::vector<std::string>& legend) const {
    if (seeds_.empty()) return;
    const int64_t fewest = *seeds_.begin(), most = *seeds_.rbegin();
    legend.push_back(most == 1 ? "Each value comes from one seed."
                               : fmt::format("Values are means over {}{} seeds.",
                                             fewest < most ? "up to " : "", most));
    const auto if_shown = [&](const char* sign, const char* sentence) {
      if (signs_.contains(sign)) legend.emplace_back(sentence);
    };
    if_shown(kPlusMinus, "The number after ± is half the width of the 95% confidence interval.");
    if_shown(
        kTimesOver,
        "A value m ×/÷f is a geometric mean whose 95% confidence interval runs from m/f to m×f.");
    if_shown(kCountOfValues, "Where only some seeds have a value, n gives their number.");
  }

 private:
  std::set<int64_t> seeds_;
  std::set<std::string> signs_;
};

std::vector<std::string> cells_of(const Table& rows, const Show& show) {
  std::vector<std::string> cells;
  cells.reserve(rows.size());
  for (const Row& row : rows) cells.push_back(show(row));
  return cells;
}

// "Outcome (learning rate 0.001, steps 100), against pre-ln". Only one key can be a name.
Title title_with(const std::string& title, const std::vector<SheetColumn>& keys) {
  std::vector<std::string> facts;
  Title named;
  for (const SheetColumn& key : keys) {
    const std::string heading = fmt::to_string(fmt::join(words_of(key.heading), " "));
    if (key.content == Content::names) {
      named = {", " + heading + " ", key.cells[0]};
    } else {
      facts.push_back(heading + " " + key.cells[0]);
    }
  }
  const std::string bracket = facts.empty() ? "" : fmt::format(" ({})", fmt::join(facts, ", "));
  return {title + bracket + named.words, named.name};
}

}  // namespace

std::vector<std::string> format_names() {
  return {"table", "csv", "json", "latex", "markdown", "worded"};
}

const Layout* layout_of(const std::string& format) {
  if (format == "latex") return &kLatex;
  if (format == "worded") return &kWorded;
  if (format == "markdown") return &kMarkdown;
  return format == "table" ? &kTerminal : nullptr;
}

std::ostream& Printer::next_part() { return out_ << std::exchange(lead_, "\n"); }

std::string Printer::legend_of(const std::vector<std::string>& sentences) {
  if (layout_.is_document) explained_.clear();
  std::vector<std::string> unsaid;
  for (const std::string& one : sentences) {
    if (!one.empty() && explained_.insert(one).second) unsaid.push_back(one);
  }
  return fmt::to_string(fmt::join(unsaid, " "));
}

void Printer::paragraph(const std::string& text) { layout_.paragraph(next_part(), text); }

void Printer::section(const std::string& title, const Table& rows,
                      const std::vector<Shown>& columns, const std::vector<std::string>& remarks) {
  if (rows.empty()) return;
  std::vector<SheetColumn> keys;
  const Show name = [](const Row& row) {
    return std::get<std::string>(row.cells().front().second);
  };
  std::vector<SheetColumn> shown{{"setting", cells_of(rows, name), Content::names, true}};
  std::vector<std::string> legend, on_bold;
  Means means;
  for (const Shown& column : columns) {
    SheetColumn filled{column.heading, cells_of(rows, column.show), column.content,
                       column.role != Role::value};
    const bool is_uniform = std::ranges::count(filled.cells, filled.cells[0]) == std::ssize(rows);
    if (is_uniform && filled.cells[0].empty()) continue;
    if (column.is_explained) legend.push_back(column.meaning);
    for (size_t r = 0; column.seeds && r < rows.size(); ++r) {
      means.add(column.seeds(rows[r]), filled.cells[r]);
    }
    if (layout_.is_document && column.ranking.score) {
      filled.best = best_rows(rows, filled.cells, column.ranking);
      if (!filled.best.empty()) on_bold.emplace_back(column.ranking.meaning);
    }
    (is_uniform && column.role == Role::key ? keys : shown).push_back(std::move(filled));
  }
  legend.insert(legend.end(), remarks.begin(), remarks.end());
  means.explain(legend);
  legend.insert(legend.end(), on_bold.begin(), on_bold.end());
  const auto is_barred = [](const Row& row) { return !row.standing.can_win; };
  if (!on_bold.empty() && std::ranges::any_of(rows, is_barred)) {
    legend.emplace_back("A row is never bold if one of its runs has no final loss.");
  }
  layout_.sheet(next_part(), {title_with(title, keys), std::move(shown), legend_of(legend)});
}

void Printer::findings(const std::vector<Finding>& findings) {
  if (!findings.empty()) layout_.findings(next_part(), findings);
}

void Printer::statements(const Title& title, const Statements& lines) {
  if (!lines.empty()) layout_.statements(next_part(), title, lines);
}

}  // namespace depthscope::render
