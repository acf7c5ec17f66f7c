// A column as people see it: how it shows a row, and whether the legend explains it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/brief.hpp"
#include "render/sheet.hpp"
#include "render/table.hpp"

namespace depthscope::render {

using Show = std::function<std::string(const Row&)>;
using Spell = std::string (*)(const Estimate&);

// How to find a column's best value among the rows that compete.
struct Ranking {
  std::function<double(const Row&)> score = nullptr;  // lowest wins, and none cannot
  const char* meaning = "";                           // of the bold, as a sentence
};

enum class Role {
  value,
  place,  // tells the rows apart
  key,    // likewise, but is said once, in the title, if it is the same in all rows
};

struct Shown {
  std::string heading;
  Show show;
  Content content = Content::numbers;
  std::string meaning = {};  // a sentence for the legend
  bool is_explained = false;
  Role role = Role::value;
  std::function<int64_t(const Row&)> seeds = nullptr;  // over which a cell is the mean
  Ranking ranking = {};

  Shown explained() &&;
  Shown as(Role place) &&;
  Shown showing(Show cell) &&;
  Shown ranked_by(Ranking how) &&;
};

Shown shown(const Column& column);  // of one value
// `out_of` says how many values there could have been. By default the column's kind spells it.
Shown mean_of(const Column& column, const Column& out_of, Spell spell = nullptr);

// What stands between a mean and its interval, and before a count of fewer values than runs.
inline constexpr const char *kPlusMinus = " ±", *kTimesOver = " ×/÷", *kCountOfValues = " n=";

std::string plus_minus(const Estimate& value, int decimals, bool is_signed);
template <int kDecimals, bool kSigned = false>
std::string plus_minus(const Estimate& value) {
  return plus_minus(value, kDecimals, kSigned);
}
std::string percent_and_interval(const Estimate& value);
std::string factor_text(double factor);
std::string times_over(const Estimate& value);

Table where(const Table& table, const std::function<bool(const Row&)>& test);
bool any_positive(const Table& table, const Column& column);

}  // namespace depthscope::render
