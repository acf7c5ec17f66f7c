#include "report/quantity_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace depthscope::report {
namespace {

// Explains the part after the colon of a row's quantity, if it has one.
std::string reduction_meaning(const Row& row) {
  static const std::map<std::string, const char*> kMeanings{
      {"last", "the value at the last sublayer"},
      {"first", "the value at the first sublayer"},
      {"ratio", "the first sublayer's value divided by the last one's"},
      {"growth", "the last sublayer's value divided by the first one's"},
      {"mean", "the mean over the sublayers"},
      {"max", "the maximum over the sublayers"}};
  const std::string& quantity = row.text("quantity");
  const size_t colon = quantity.find(':');
  if (colon == std::string::npos) return "";
  const std::string how = quantity.substr(colon + 1);
  return fmt::format("The suffix :{} means {}.", how, kMeanings.at(how));
}

// The rows of each quantity, stack and step, under words that name them.
std::vector<std::pair<std::string, Table>> by_quantity(const Table& rows) {
  std::vector<std::pair<std::string, Table>> parts;
  for (const Row& row : rows) {
    const std::string& stack = row.text("stack");
    const std::string name =
        fmt::format("{}{} at step {}", row.text("quantity"),
                    stack.empty() ? "" : " in the " + stack, row.number("step"));
    auto part = std::ranges::find(parts, name, &std::pair<std::string, Table>::first);
    if (part == parts.end()) part = parts.insert(part, {name, {}});
    part->second.push_back(row);
  }
  return parts;
}

// The rows of `stats` for one quantity and stack.
struct StatRows {
  std::string heading;
  std::map<double, const Row*> by_group = {};
};

std::string step_heading(const StatRows& stat) {
  std::set<double> steps;  // with -1 for a run's last
  for (const auto& [group, row] : stat.by_group) {
    const double step = row->number("step");
    steps.insert(step == row->number("steps") && step > 1 ? -1 : step);
  }
  const bool at_end = *steps.begin() < 0 && *steps.rbegin() <= 1;
  return at_end ? "last step" : "step " + brief(*steps.rbegin());
}

// Shows, for a row of any quantity, the value that its group has of this one.
Column stat_column(const StatRows& stat) {
  const Row& sample = *stat.by_group.begin()->second;
  const Column own = mean_column("", "value", "runs",
                                 sample.text("mean") == "geometric" ? times_over : plus_minus<3>);
  const auto of_group = [&stat](const auto& read, const auto& none) {
    return [=, &stat](const Row& row) {
      const auto found = stat.by_group.find(row.number("group"));
      return found == stat.by_group.end() ? none : read(*found->second);
    };
  };
  Column column{
      .heading = stat.heading + (stat.heading.ends_with('\n') ? "" : ", ") + step_heading(stat),
      .show = of_group(own.show, std::string()),
      .meaning = reduction_meaning(sample),
      .seeds = of_group(own.seeds, int64_t{0})};
  // Of the other statistics, neither less nor more is better.
  if (std::set<std::string>{"loss", "probe_loss", "final_loss", "eval_loss"}.contains(
          sample.text("quantity"))) {
    const Ranking lowest = lowest_loss_in("value");
    column.ranking = {of_group(lowest.score, kNone), lowest.meaning};
  }
  return column;
}

}  // namespace

void print_fits(Printer& printer, const Table& fits) {
  if (fits.empty()) return;
  const std::string& against = fits.front().text("against");
  const std::string values = against == "depth" ? "depths" : "values";
  const Show span = [](const Row& row) -> std::string {
    if (row.number("points") == 0) return "";
    return fmt::format("{} from {} to {}", row.number("points"), brief(row.number("min_x")),
                       brief(row.number("max_x")));
  };
  const Show fitted_seeds = [](const Row& row) {
    return row.number("points") == 0 ? "" : brief(row.number("exponent_n"));
  };
  const std::vector<Column> columns{
      mean_column("exponent", "exponent", "exponent_n", plus_minus<2, true>)
          .meaning_that(fmt::format(
              "The exponent is that of a power law in {}, fitted for each seed.", against)),
      {"seeds", fitted_seeds},
      words(values, span),
      Column{"scatter", [](const Row& row) { return factor_text(row.number("scatter")); }}
          .meaning_that("The scatter is the typical factor between the values and that law, so 1 "
                        "is a perfect fit."),
      words("note", text("note"))};
  std::vector<std::string> unfitted;
  for (auto& [name, rows] : by_quantity(fits)) {
    const size_t too_few = std::erase_if(rows, [](const Row& row) {
      return row.number("points") == 0 && row.number("left_out") == 0;
    });
    if (rows.empty()) {
      unfitted.push_back(name);
      continue;
    }
    if (too_few > 0)
      unfitted.push_back(fmt::format("{} (in {})", name, counted(int64_t(too_few), "setting")));
    printer.section(fmt::format("Scaling with {} of {}", against, name), rows, columns,
                    {reduction_meaning(rows.front())});
  }
  if (!unfitted.empty()) {
    printer.paragraph(
        fmt::format("A fit against {} needs at least 3 {} per setting, so there is none for {}.",
                    against, values, fmt::join(unfitted, ", ")));
  }
}

void print_points(Printer& printer, const Table& points) {
  for (const auto& [name, rows] : by_quantity(points)) {
    printer.section("Values of " + name, rows,
                    {{rows.front().text("against"), number("x"), Content::numbers, Role::place},
                     mean_column("value", "value", "runs", times_over)},
                    {reduction_meaning(rows.front())});
  }
}

// A column for each quantity, and as many sections as they need.
void print_stats(Printer& printer, const Table& stats) {
  constexpr size_t kMostColumns = 3;
  std::vector<StatRows> all;
  Table settings;
  for (const Row& row : stats) {
    const std::string heading = row.text("quantity") + "\n" + row.text("stack");
    auto stat = std::ranges::find(all, heading, &StatRows::heading);
    if (stat == all.end()) stat = all.insert(stat, {heading});
    stat->by_group[row.number("group")] = &row;
    if (settings.empty() || settings.back().number("group") != row.number("group")) {
      settings.push_back(row);
    }
  }
  for (size_t first = 0; first < all.size(); first += kMostColumns) {
    std::vector<Column> columns{
        {"blocks", blocks, Content::numbers, Role::key}, learning_rate_key(), key("steps")};
    for (size_t c = first; c < std::min(first + kMostColumns, all.size()); ++c) {
      columns.push_back(stat_column(all[c]));
    }
    printer.section("Statistics by setting", settings, columns);
  }
}

}  // namespace depthscope::report
