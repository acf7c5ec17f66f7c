// Prints the rows of a Table for people: how a cell is shown, and a section with its title.
#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "report/brief.hpp"
#include "report/table.hpp"

namespace depthscope::report {

using Show = std::function<std::string(const Row&)>;

using Statements = std::vector<std::pair<std::string, std::string>>;  // a name, and its sentences

struct Column {
  std::string heading;
  Show show;
  bool is_text = false;
  bool is_key = false;  // said once, in the title, if it is the same in all rows
};

Column key(const char* column);
Show number(const char* column);
Show text(const char* column);
// `out_of` is the column that says how many values there could have been.
Show estimate(const char* column, const char* out_of, std::string (*spell)(const Estimate&));

std::string plus_minus(const Estimate& value, int decimals, bool is_signed);
template <int kDecimals, bool kSigned = false>
std::string plus_minus(const Estimate& value) {
  return plus_minus(value, kDecimals, kSigned);
}
std::string times(double factor);
std::string times_over(const Estimate& value);
std::string mean_only(const Estimate& value);

std::string blocks(const Row& row);
// "2 trained, 1 diverged", from pairs of a column and its words.
std::string counts(const Row& row, std::initializer_list<std::pair<const char*, const char*>> all);
// These two take a row of `groups`.
std::string verdicts(const Row& row);
std::string diagnoses(const Row& row);  // the worst, as "dead" or "dead 1/3"

Table where(const Table& table, const std::function<bool(const Row&)>& test);

class Printer {
 public:
  explicit Printer(std::ostream& out) : out_(out) {}

  void paragraph(const std::string& text);
  // The rows' names, then `columns`, then the legend.
  void section(std::string title, const Table& rows, const std::vector<Column>& columns,
               const std::string& legend);
  // A name and its sentences on each line, without headings.
  void statements(const std::string& title, const Statements& lines);

 private:
  std::ostream& out_;
  const char* lead_ = "";
};

}  // namespace depthscope::report
