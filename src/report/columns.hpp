// The columns of a table for people: how each shows a row, and what it means.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "report/brief.hpp"
#include "report/sheet.hpp"
#include "report/table.hpp"

namespace depthscope::report {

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

struct Column {
  std::string heading;
  Show show;
  Content content = Content::numbers;
  Role role = Role::value;
  std::string meaning = {};  // a sentence for the legend, if the column is shown
  std::function<int64_t(const Row&)> seeds = nullptr;  // over which a cell is the mean
  Ranking ranking = {};

  Column meaning_that(std::string sentence) &&;
  Column ranked_by(Ranking how) &&;
};

Show number(const char* column);
Show text(const char* column);
Column key(const char* column);
Column words(std::string heading, Show show);
// `out_of` is the column that says how many values there could have been.
Column mean_column(std::string heading, const char* column, const char* out_of, Spell spell);

Column blocks_column();
Column learning_rate_key();
// These two mark the lowest loss.
Column training_loss_column();
Column held_out_loss_column(const char* out_of = "runs");

Ranking lowest_loss_in(const char* column);
Ranking greatest_depth_in(const char* column);

// What stands between a mean and its interval, and before a count of fewer values than runs.
inline constexpr const char *kPlusMinus = " ±", *kTimesOver = " ×/÷", *kCountOfValues = " n=";

std::string plus_minus(const Estimate& value, int decimals, bool is_signed);
template <int kDecimals, bool kSigned = false>
std::string plus_minus(const Estimate& value) {
  return plus_minus(value, kDecimals, kSigned);
}
std::string factor_text(double factor);
std::string times_over(const Estimate& value);

std::string blocks(const Row& row);
// "2 trained, 1 diverged", from pairs of a column and its words.
std::string counts(const Row& row, std::initializer_list<std::pair<const char*, const char*>> all);

Table where(const Table& table, const std::function<bool(const Row&)>& test);
bool any_positive(const Table& table, const char* column);

}  // namespace depthscope::report
