// The tables `fits`, `points` and `stats`, for people. They hold the quantities of --stat.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compare/views/views.hpp"

namespace depthscope::compare {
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
  const std::string& quantity = row.text(column::quantity);
  const size_t colon = quantity.find(':');
  if (colon == std::string::npos) return "";
  const std::string how = quantity.substr(colon + 1);
  return fmt::format("The suffix :{} means {}.", how, kMeanings.at(how));
}

// The rows of each quantity, stack and step, under words that name them.
std::vector<std::pair<std::string, Table>> by_quantity(const Table& rows) {
  std::vector<std::pair<std::string, Table>> parts;
  for (const Row& row : rows) {
    const std::string& stack = row.text(column::stack);
    const std::string name =
        fmt::format("{}{} at step {}", row.text(column::quantity),
                    stack.empty() ? "" : " in the " + stack, row.number(column::step));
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
    const double step = row->number(column::step);
    steps.insert(step == row->number(column::steps) && step > 1 ? -1 : step);
  }
  const bool at_end = *steps.begin() < 0 && *steps.rbegin() <= 1;
  return at_end ? "last step" : "step " + brief(*steps.rbegin());
}

// Shows, for a row of any quantity, the value that its group has of this one.
Shown stat_column(const StatRows& stat) {
  const Row& sample = *stat.by_group.begin()->second;
  const Shown own = mean_of(
      column::value, column::runs,
      sample.text(column::mean) == "geometric" ? render::times_over : render::plus_minus<3>);
  const auto of_group = [&stat](const auto& read, const auto& none) {
    return [=, &stat](const Row& row) {
      const auto found = stat.by_group.find(row.number(column::group));
      return found == stat.by_group.end() ? none : read(*found->second);
    };
  };
  Shown of_stat{
      .heading = stat.heading + (stat.heading.ends_with('\n') ? "" : ", ") + step_heading(stat),
      .show = of_group(own.show, std::string()),
      .meaning = reduction_meaning(sample),
      .is_explained = true,
      .seeds = of_group(own.seeds, int64_t{0})};
  // Of the other statistics, neither less nor more is better.
  if (std::set<std::string>{"loss", "probe_loss", "final_loss", "eval_loss"}.contains(
          sample.text(column::quantity))) {
    const Ranking lowest = lowest_loss_in(column::value);
    of_stat.ranking = {of_group(lowest.score, kNone), lowest.meaning};
  }
  return of_stat;
}

}  // namespace

void print_fits(Printer& printer, const Table& fits) {
  if (fits.empty()) return;
  const std::string& against = fits.front().text(column::against);
  const std::string values = against == "depth" ? "depths" : "values";
  const Show span = [](const Row& row) -> std::string {
    if (row.number(column::points) == 0) return "";
    return fmt::format("{} from {} to {}", row.number(column::points),
                       brief(row.number(column::min_x)), brief(row.number(column::max_x)));
  };
  const Column fitted{"exponent_n", render::Kind::number, "seeds", ""};
  const Show fitted_seeds = [=](const Row& row) {
    return row.number(column::points) == 0 ? "" : brief(row.number(fitted));
  };
  const std::vector<Shown> columns{
      mean_of(column::exponent, fitted, render::plus_minus<2, true>).explained(),
      shown(fitted).showing(fitted_seeds),
      {values, span, Content::words},
      shown(column::scatter)
          .showing([](const Row& row) {
            return std::isnan(row.number(column::scatter))
                       ? ""
                       : render::factor_text(row.number(column::scatter));
          })
          .explained(),
      shown(column::note)};

  std::vector<std::string> unfitted;
  for (auto& [name, rows] : by_quantity(fits)) {
    const size_t too_few = std::erase_if(rows, [](const Row& row) {
      return row.number(column::points) == 0 && row.number(column::left_out) == 0;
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
    Shown x = shown(column::x).as(Role::place);
    x.heading = rows.front().text(column::against);
    printer.section("Values of " + name, rows, {x, mean(column::value)},
                    {reduction_meaning(rows.front())});
  }
}

// A column for each quantity, and as many sections as they need.
void print_stats(Printer& printer, const Table& stats) {
  constexpr size_t kMostColumns = 3;
  std::vector<StatRows> all;
  Table settings;
  for (const Row& row : stats) {
    const std::string heading = row.text(column::quantity) + "\n" + row.text(column::stack);
    auto stat = std::ranges::find(all, heading, &StatRows::heading);
    if (stat == all.end()) stat = all.insert(stat, {heading});
    stat->by_group[row.number(column::group)] = &row;
    if (settings.empty() || settings.back().number(column::group) != row.number(column::group)) {
      settings.push_back(row);
    }
  }
  for (size_t first = 0; first < all.size(); first += kMostColumns) {
    std::vector<Shown> columns{blocks().as(Role::key), key(column::lr), key(column::steps)};
    for (size_t c = first; c < std::min(first + kMostColumns, all.size()); ++c) {
      columns.push_back(stat_column(all[c]));
    }
    printer.section("Statistics by setting", settings, columns);
  }
}

}  // namespace depthscope::compare
