// Tables of values, and their CSV and JSON forms.
#pragma once

#include <ostream>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/estimate.hpp"
#include "render/column.hpp"

namespace depthscope::render {

// A NaN is a value that does not exist: empty in CSV and null in JSON.
using Cell = std::variant<double, int64_t, std::string>;

// A row's place in the contest for the best value. It is in no column.
struct Standing {
  std::string contest = {};  // shared by the rows that compete; empty if this one does not
  bool can_win = true;
};

class Row {
 public:
  Standing standing;

  Row& add(const std::string& name, Cell value);
  Row& add(const Column& column, Cell value) { return add(column.name, std::move(value)); }
  Row& add(const Column& column, const Estimate& estimate);
  Row& add_mean(const Column& column, std::span<const double> values);  // of the column's kind
  Row& add_flag(const Column& column, bool value) { return add(column, int64_t{value}); }

  const std::vector<std::pair<std::string, Cell>>& cells() const { return cells_; }
  double number(const std::string& name) const;  // an integer is converted
  const std::string& text(const std::string& name) const;
  Estimate estimate(const std::string& name) const;
  double number(const Column& column) const { return number(column.name); }
  const std::string& text(const Column& column) const { return text(column.name); }
  Estimate estimate(const Column& column) const { return estimate(column.name); }

 private:
  const Cell& at(const std::string& column) const;

  std::vector<std::pair<std::string, Cell>> cells_;
};

// Its rows have the same columns.
using Table = std::vector<Row>;

void write_csv(std::ostream& out, const Table& table);
std::string json_list(const std::vector<std::string>& texts);
void write_json(std::ostream& out, const Table& table);  // an array of objects, one a line

}  // namespace depthscope::render
