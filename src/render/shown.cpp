#include "render/shown.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace depthscope::render {

std::string percent_and_interval(const Estimate& value) {
  return percent(value.mean) +
         (std::isnan(value.high) ? "" : kPlusMinus + percent(value.high - value.mean));
}

Shown Shown::explained() && {
  is_explained = true;
  return std::move(*this);
}

Shown Shown::as(Role place) && {
  role = place;
  return std::move(*this);
}

Shown Shown::showing(Show cell) && {
  show = std::move(cell);
  return std::move(*this);
}

Shown Shown::ranked_by(Ranking how) && {
  ranking = std::move(how);
  return std::move(*this);
}

Shown shown(const Column& column) {
  const bool is_text = column.kind == Kind::text;
  const Show show = [=](const Row& row) {
    return is_text ? row.text(column) : brief(row.number(column));
  };
  return {column.heading, show, is_text ? Content::words : Content::numbers, column.meaning};
}

Shown mean_of(const Column& column, const Column& out_of, Spell spell) {
  if (spell == nullptr) {
    spell = column.kind == Kind::geometric_mean ? times_over
            : column.kind == Kind::mean_share   ? percent_and_interval
                                                : plus_minus<3>;
  }
  Shown mean = shown(column).showing([=](const Row& row) -> std::string {
    const Estimate value = row.estimate(column);
    if (value.count == 0) return "";
    const bool partial = static_cast<double>(value.count) < row.number(out_of);
    return spell(value) + (partial ? kCountOfValues + std::to_string(value.count) : "");
  });
  mean.seeds = [=](const Row& row) { return row.estimate(column).count; };
  return mean;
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

Table where(const Table& table, const std::function<bool(const Row&)>& test) {
  Table rows;
  std::ranges::copy_if(table, std::back_inserter(rows), test);
  return rows;
}

bool any_positive(const Table& table, const Column& column) {
  return std::ranges::any_of(table, [=](const Row& row) { return row.number(column) > 0; });
}

}  // namespace depthscope::render
