// The tables of `compare`, and their CSV and JSON forms.
#pragma once

#include <ostream>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "report/estimate.hpp"

namespace depthscope::report {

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

  Row& add(const std::string& column, Cell value);
  // The columns NAME, NAME_low, NAME_high and NAME_n.
  Row& add(const std::string& column, const Estimate& estimate);
  Row& add_flag(const std::string& column, bool value) { return add(column, int64_t{value}); }

  const std::vector<std::pair<std::string, Cell>>& cells() const { return cells_; }
  double number(const std::string& column) const;  // an integer is converted
  const std::string& text(const std::string& column) const;
  Estimate estimate(const std::string& column) const;

 private:
  const Cell& at(const std::string& column) const;

  std::vector<std::pair<std::string, Cell>> cells_;
};

// Its rows have the same columns.
using Table = std::vector<Row>;

void write_csv(std::ostream& out, const Table& table);
std::string json_list(const std::vector<std::string>& texts);
void write_json(std::ostream& out, const Table& table);  // an array of objects, one a line

}  // namespace depthscope::report
