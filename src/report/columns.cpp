#include "report/columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace depthscope::report {

Column Column::meaning_that(std::string sentence) && {
  meaning = std::move(sentence);
  return std::move(*this);
}

Column Column::ranked_by(Ranking how) && {
  ranking = std::move(how);
  return std::move(*this);
}

Show number(const char* column) {
  return [=](const Row& row) { return brief(row.number(column)); };
}

Show text(const char* column) {
  return [=](const Row& row) { return row.text(column); };
}

Column key(const char* column) { return {column, number(column), Content::numbers, Role::key}; }

Column words(std::string heading, Show show) {
  return {std::move(heading), std::move(show), Content::words};
}

Column mean_column(std::string heading, const char* column, const char* out_of, Spell spell) {
  const Show show = [=](const Row& row) -> std::string {
    const Estimate value = row.estimate(column);
    if (value.count == 0) return "";
    const bool partial = static_cast<double>(value.count) < row.number(out_of);
    return spell(value) + (partial ? kCountOfValues + std::to_string(value.count) : "");
  };
  return {.heading = std::move(heading), .show = show, .seeds = [=](const Row& row) {
            return row.estimate(column).count;
          }};
}

Column blocks_column() { return {"blocks", blocks, Content::numbers, Role::place}; }

Column learning_rate_key() { return {"learning\nrate", number("lr"), Content::numbers, Role::key}; }

Column training_loss_column() {
  return mean_column("training\nloss", "final_loss", "runs", plus_minus<3>)
      .meaning_that("The training loss is the mean over the last tenth of the steps.")
      .ranked_by(lowest_loss_in("final_loss"));
}

Column held_out_loss_column(const char* out_of) {
  return mean_column("held-out\nloss", "eval_loss", out_of, plus_minus<3>)
      .ranked_by(lowest_loss_in("eval_loss"));
}

Ranking lowest_loss_in(const char* column) {
  return {[=](const Row& row) { return row.number(column); },
          "Bold marks the lowest loss among rows with the same task, depth and number of steps."};
}

Ranking greatest_depth_in(const char* column) {
  return {[=](const Row& row) { return -row.number(column); },
          "Bold marks the greatest depth among rows with the same task, number of steps and upper "
          "limit on the depth."};
}

std::string plus_minus(const Estimate& value, int decimals, bool is_signed) {
  if (std::isnan(value.mean)) return "";
  const auto fixed = [&](double x) {
    return std::abs(x) < 1e4 ? fmt::format("{:.{}f}", x, decimals) : brief(x);
  };
  const double mean = std::abs(value.mean) < 0.5 * std::pow(0.1, decimals) ? 0 : value.mean;
  return (is_signed && mean >= 0 ? "+" : "") + fixed(mean) +
         (std::isnan(value.high) ? "" : kPlusMinus + fixed(value.high - value.mean));
}

std::string factor_text(double factor) {
  return factor < 10 ? fmt::format("{:.2f}", factor) : brief(factor);
}

std::string times_over(const Estimate& value) {
  return brief(value.mean) +
         (std::isnan(value.high) ? "" : kTimesOver + factor_text(value.high / value.mean));
}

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

Table where(const Table& table, const std::function<bool(const Row&)>& test) {
  Table rows;
  std::ranges::copy_if(table, std::back_inserter(rows), test);
  return rows;
}

bool any_positive(const Table& table, const char* column) {
  return std::ranges::any_of(table, [=](const Row& row) { return row.number(column) > 0; });
}

}  // namespace depthscope::report
