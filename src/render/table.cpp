#include "render/table.hpp"

#include <cmath>
#include <stdexcept>

#include "render/cells.hpp"

namespace depthscope::render {
namespace {

struct Spelling {
  std::string (*text)(std::string_view);
  std::string (*number)(double);
  const char* none;

  std::string operator()(const std::string& value) const { return text(value); }
  std::string operator()(double value) const { return std::isnan(value) ? none : number(value); }
  std::string operator()(int64_t value) const { return std::to_string(value); }
};

constexpr Spelling kCsv{csv_text, csv_number, ""};
constexpr Spelling kJson{json_text, json_number, "null"};

template <class Spell>
void write_cells(std::ostream& out, const Row& row, const char* separator, const Spell& spell) {
  const char* lead = "";
  for (const auto& [column, cell] : row.cells()) {
    out << std::exchange(lead, separator) << spell(column, cell);
  }
}

}  // namespace

Row& Row::add(const std::string& column, Cell value) {
  cells_.emplace_back(column, std::move(value));
  return *this;
}

Row& Row::add(const Column& column, const Estimate& estimate) {
  const std::string name = column.name;
  return add(name, estimate.mean)
      .add(name + "_low", estimate.low)
      .add(name + "_high", estimate.high)
      .add(name + "_n", estimate.count);
}

Row& Row::add_mean(const Column& column, std::span<const double> values) {
  return add(column,
             (column.kind == Kind::geometric_mean ? geometric_mean : arithmetic_mean)(values));
}

const Cell& Row::at(const std::string& column) const {
  for (const auto& [name, cell] : cells_) {
    if (name == column) return cell;
  }
  throw std::logic_error("no column " + column);
}

double Row::number(const std::string& column) const {
  const Cell& cell = at(column);
  const auto* integer = std::get_if<int64_t>(&cell);
  return integer != nullptr ? static_cast<double>(*integer) : std::get<double>(cell);
}

const std::string& Row::text(const std::string& column) const {
  return std::get<std::string>(at(column));
}

Estimate Row::estimate(const std::string& column) const {
  return {number(column), number(column + "_low"), number(column + "_high"),
          std::get<int64_t>(at(column + "_n"))};
}

void write_csv(std::ostream& out, const Table& table) {
  if (table.empty()) return;
  write_cells(out, table.front(), ",",
              [](const std::string& column, const Cell&) { return csv_text(column); });
  out << "\n";
  for (const Row& row : table) {
    write_cells(out, row, ",",
                [](const std::string&, const Cell& cell) { return std::visit(kCsv, cell); });
    out << "\n";
  }
}

std::string json_list(const std::vector<std::string>& texts) {
  std::string list;
  for (const std::string& text : texts) list += (list.empty() ? "" : ", ") + json_text(text);
  return "[" + list + "]";
}

void write_json(std::ostream& out, const Table& table) {
  out << "[";
  const char* lead = "\n";
  for (const Row& row : table) {
    out << std::exchange(lead, ",\n") << "    {";
    write_cells(out, row, ", ", [](const std::string& column, const Cell& cell) {
      return json_text(column) + ": " + std::visit(kJson, cell);
    });
    out << "}";
  }
  out << (table.empty() ? "]" : "\n  ]");
}

}  // namespace depthscope::render
