#include "export/export.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <ostream>
#include <set>
#include <utility>

#include "base/error.hpp"
#include "export/export_columns.hpp"
#include "options/study.hpp"
#include "render/cells.hpp"
#include "runs/header.hpp"
#include "store/reader.hpp"

namespace depthscope::exports {
namespace {

using render::csv_number, render::csv_text, render::json_number;

constexpr double kNotRecorded = std::numeric_limits<double>::quiet_NaN();

// Writes CSV, or a JSON array with one object a line, a cell at a time.
class RowWriter {
 public:
  RowWriter(std::ostream& out, const std::vector<std::string>& names, bool json)
      : out_(out), json_(json) {
    for (const std::string& name : names) {
      const char* separator = openings_.empty() ? "" : ",";
      openings_.push_back(json ? separator + json_text(name) + ":" : separator);
      if (!json) out << separator << csv_text(name);
    }
    out << (json ? "[" : "\n");
  }

  void cell(int64_t value) { append(std::to_string(value)); }
  void cell(double value) { append(json_ ? json_number(value) : csv_number(value)); }
  void cell(const std::string& value) { append(json_ ? json_text(value) : csv_text(value)); }
  void missing_cell() { append(json_ ? "null" : ""); }

  // The cells so far start every row, until the next run.
  void keep_cells() { kept_ = {row_.size(), column_}; }
  void start_run() { cut_to(kept_ = {0, 0}); }

  void end_row() {
    if (json_) out_ << (std::exchange(any_rows_, true) ? ",\n{" : "\n{");
    out_ << row_ << (json_ ? '}' : '\n');
    cut_to(kept_);
  }

  void finish() { out_ << (json_ ? "\n]\n" : ""); }
  bool failed() const { return out_.fail(); }

 private:
  struct Place {
    size_t bytes, column;
  };

  void append(const std::string& text) { row_.append(openings_[column_++]).append(text); }
  void cut_to(Place place) {
    row_.resize(place.bytes);
    column_ = place.column;
  }

  std::ostream& out_;
  bool json_;
  std::vector<std::string> openings_;  // what comes before each column's cell
  std::string row_;
  size_t column_ = 0;
  Place kept_{0, 0};
  bool any_rows_ = false;
};

void write_run_cells(RowWriter& rows, const runs::Header& header, const ExportColumns& columns) {
  for (const std::string& name : columns.of_run) {
    if (name.starts_with(options::kSetPrefix)) {
      rows.cell(header.chosen.contains(name) ? header.setting.at(name)
                                             : std::string(options::kDefault));
    } else if (name == "scheme_id") {
      rows.cell(scheme_id(header));
    } else if (header.attributes.contains(name)) {
      std::visit([&](const auto& value) { rows.cell(value); }, header.attributes.at(name));
    } else {
      rows.missing_cell();
    }
  }
}

bool is_chosen(const StepChoice& choice, const std::vector<int64_t>& steps, size_t row) {
  return choice.takes_all() || (choice.first && row == 0) ||
         (choice.last && row + 1 == steps.size()) ||
         std::ranges::find(choice.numbers, steps[row]) != choice.numbers.end();
}

template <class T>
std::vector<T> sized(std::vector<T> values, size_t size, const store::Reader& file,
                     const std::string& dataset) {
  if (values.size() != size) {
    throw InputError(
        fmt::format("'{}' is damaged: '{}' does not fit its axes", file.path().string(), dataset));
  }
  return values;
}

// One step of a column, on each layer. `last_read` spares the columns of one dataset its rereading.
std::vector<double> layer_values(const store::Reader& file, const StatColumn& column, int64_t row,
                                 size_t layers, const std::vector<std::string>& matrices,
                                 std::pair<std::string, std::vector<double>>& last_read) {
  const std::string& dataset = column.dataset;
  std::vector<double> values(layers, kNotRecorded);
  if (column.extent != Extent::step_layer_matrix) {
    return sized(
        column.extent == Extent::layer ? file.read<double>(dataset) : file.read_row(dataset, row),
        layers, file, dataset);
  }
  const size_t matrix = std::ranges::find(matrices, column.matrix) - matrices.begin();
  if (matrix == matrices.size()) return values;
  if (last_read.first != dataset) {
    last_read = {dataset,
                 sized(file.read_row(dataset, row), layers * matrices.size(), file, dataset)};
  }
  for (size_t i = 0; i < layers; ++i) values[i] = last_read.second[i * matrices.size() + matrix];
  return values;
}

void write_layers(RowWriter& rows, const store::Reader& file, const ExportColumns& columns,
                  const StepChoice& choice) {
  const auto steps = steps_of(file, ExportTable::layers);
  if (steps.empty()) return;
  const auto layers = file.read<int64_t>("layer");
  const size_t size = layers.size();
  const auto stacks = sized(labels_of(file, "stack_name", size), size, file, "stack_name");
  const auto blocks =
      file.has("block") ? sized(file.read<int64_t>("block"), size, file, "block") : layers;
  const auto kinds = sized(labels_of(file, "kind", size), size, file, "kind");
  const auto matrices = labels_of(file, "matrix");
  std::set<std::string> recorded;
  for (const StatColumn& column : columns.stats) {
    if (file.has(column.dataset)) recorded.insert(column.dataset);
  }
  for (size_t row = 0; row < steps.size() && !rows.failed(); ++row) {
    if (!is_chosen(choice, steps, row)) continue;
    std::pair<std::string, std::vector<double>> last_read;
    std::vector<std::vector<double>> stats;
    stats.reserve(columns.stats.size());
    for (const StatColumn& column : columns.stats) {
      stats.push_back(recorded.contains(column.dataset)
                          ? layer_values(file, column, row, layers.size(), matrices, last_read)
                          : std::vector(layers.size(), kNotRecorded));
    }
    for (size_t i = 0; i < layers.size(); ++i) {
      rows.cell(steps[row]);
      rows.cell(layers[i]);
      rows.cell(stacks[i]);
      rows.cell(blocks[i]);
      rows.cell(kinds[i]);
      for (const std::vector<double>& stat : stats) rows.cell(stat[i]);
      rows.end_row();
    }
  }
}

void write_parameters(RowWriter& rows, const store::Reader& file, const ExportColumns& columns,
                      const StepChoice& choice) {
  const auto steps = steps_of(file, ExportTable::parameters);
  const auto names = labels_of(file, "parameter");
  for (size_t row = 0; row < steps.size() && !rows.failed(); ++row) {
    if (!is_chosen(choice, steps, row)) continue;
    std::vector<std::vector<double>> stats;
    stats.reserve(columns.stats.size());
    for (const StatColumn& column : columns.stats) {
      stats.push_back(file.has(column.dataset) ? sized(file.read_row(column.dataset, row),
                                                       names.size(), file, column.dataset)
                                               : std::vector(names.size(), kNotRecorded));
    }
    for (size_t i = 0; i < names.size(); ++i) {
      rows.cell(steps[row]);
      rows.cell(names[i]);
      for (const std::vector<double>& stat : stats) rows.cell(stat[i]);
      rows.end_row();
    }
  }
}

void write_steps(RowWriter& rows, const store::Reader& file, const ExportColumns& columns,
                 const StepChoice& choice) {
  const auto steps = steps_of(file, ExportTable::steps);
  const auto recorded = steps_of(file, ExportTable::layers);
  std::vector<std::vector<double>> stats;
  for (const StatColumn& column : columns.stats) {
    std::vector<double>& stat = stats.emplace_back(steps.size(), kNotRecorded);
    if (!file.has(column.dataset)) continue;
    const std::vector<int64_t>& axis = column.extent == Extent::step ? recorded : steps;
    const auto values = sized(file.read<double>(column.dataset), axis.size(), file, column.dataset);
    for (size_t i = 0; i < axis.size(); ++i) {
      if (axis[i] >= 0 && axis[i] < std::ssize(steps))
        stat[axis[i]] = values[i];  // row s is step s
    }
  }
  for (size_t row = 0; row < steps.size(); ++row) {
    if (!is_chosen(choice, steps, row)) continue;
    rows.cell(steps[row]);
    for (const std::vector<double>& stat : stats) rows.cell(stat[row]);
    rows.end_row();
  }
}

}  // namespace

Export::Export(const std::vector<std::filesystem::path>& run_files, ExportRequest request)
    : request_(std::move(request)) {
  SurveyedFiles surveyed = survey_files(run_files, request_);
  files_ = std::move(surveyed.readable);
  unreadable_ = std::move(surveyed.problems);
  columns_ = std::move(surveyed.columns);
}

void Export::write(std::ostream& out) const {
  std::vector<std::string> names = columns_.of_run;
  if (request_.table != ExportTable::runs) names.emplace_back("step");
  if (request_.table == ExportTable::layers) {
    names.insert(names.end(), {"layer", "stack_name", "block", "kind"});
  }
  if (request_.table == ExportTable::parameters) names.emplace_back("parameter");
  for (const StatColumn& column : columns_.stats) names.push_back(column.name);

  RowWriter rows(out, names, request_.json);
  for (const std::filesystem::path& path : files_) {
    if (rows.failed()) return;
    const store::Reader file(path);
    rows.start_run();
    write_run_cells(rows, runs::read_header(file), columns_);
    rows.keep_cells();
    if (request_.table == ExportTable::layers) {
      write_layers(rows, file, columns_, request_.steps);
    } else if (request_.table == ExportTable::steps) {
      write_steps(rows, file, columns_, request_.steps);
    } else if (request_.table == ExportTable::parameters) {
      write_parameters(rows, file, columns_, request_.steps);
    } else {
      rows.end_row();
    }
  }
  rows.finish();
}

}  // namespace depthscope::exports
