#include "export/export_columns.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/names.hpp"
#include "options/option.hpp"
#include "options/study.hpp"
#include "runs/readable.hpp"
#include "store/reader.hpp"

namespace depthscope::exports {
namespace {

using Names = std::vector<std::string>;

void append_once(Names& names, const std::string& name) {
  if (std::ranges::find(names, name) == names.end()) names.push_back(name);
}

Extent extent_of(const store::Reader& file, const std::string& dataset) {
  static const std::map<Names, Extent> extents{
      {{"train_step"}, Extent::train_step},
      {{"step"}, Extent::step},
      {{"layer"}, Extent::layer},
      {{"step", "parameter"}, Extent::step_parameter},
      {{"step", "layer"}, Extent::step_layer},
      {{"step", "layer", "matrix"}, Extent::step_layer_matrix}};
  const Names axes = dataset == "loss" ? Names{"train_step"} : file.axes(dataset);
  const auto found = extents.find(axes);
  if (found == extents.end() || axes.front() == dataset) return Extent::other;
  const bool is_coordinate = found->second == Extent::layer && !dataset.starts_with("const_");
  return is_coordinate ? Extent::other : found->second;
}

ExportTable table_of(Extent extent) {
  if (extent == Extent::step_parameter) return ExportTable::parameters;
  return extent == Extent::train_step || extent == Extent::step ? ExportTable::steps
                                                                : ExportTable::layers;
}

// What the files hold between them. Its size does not grow with their number.
class Survey {
 public:
  explicit Survey(const ExportRequest& request)
      : request_(request),
        steps_not_seen_(request.steps.numbers.begin(), request.steps.numbers.end()) {}

  // All reading comes first, so that a file that throws leaves no trace.
  void add(const store::Reader& file) {
    file.verify();
    Names matrices;
    std::vector<int64_t> steps;
    std::vector<std::pair<std::string, Extent>> new_datasets;
    if (request_.table != ExportTable::runs) {
      for (const char* labels : {"stack_name", "kind"}) labels_of(file, labels);
      matrices = labels_of(file, "matrix");
      steps = steps_of(file, request_.table);
      for (const std::string& name : file.datasets()) {
        if (!extents_.contains(name)) new_datasets.emplace_back(name, extent_of(file, name));
      }
    }
    const runs::Header header = runs::read_header(file);

    add_options(header);
    for (const auto& [name, value] : file.attributes()) attributes_.insert(name);
    for (const std::string& name : header.chosen) {
      if (header.attributes.contains(name)) attributes_.insert(name);
    }
    for (const auto& [name, extent] : new_datasets) {
      extents_[name] = extent;
      datasets_.push_back(name);
    }
    for (const std::string& matrix : matrices) append_once(matrices_, matrix);
    for (const int64_t step : steps) steps_not_seen_.erase(step);
  }

  ExportColumns columns() const {
    if (!steps_not_seen_.empty()) {
      throw InputError(fmt::format("--step {}: none of these runs recorded that step",
                                   *steps_not_seen_.begin()));
    }
    if (request_.table != ExportTable::runs) return {leading_columns(), stat_columns()};
    const Names all(attributes_.begin(), attributes_.end());
    Names columns = leading_columns();
    for (const std::string& name : request_.stats.empty() ? all : request_.stats) {
      append_once(columns, known(name, all));
    }
    return {columns, {}};
  }

 private:
  struct Use {
    store::Attribute first;
    size_t equal_to_first = 0;
  };

  void add_options(const runs::Header& header) {
    ++files_;
    const auto count = [](std::map<std::string, Use>& uses, const std::string& name,
                          const store::Attribute& value) {
      Use& use = uses.try_emplace(name, Use{value}).first->second;
      use.equal_to_first += use.first == value ? 1 : 0;
    };
    for (const options::Option& option : options::option_table()) {
      const auto value = header.attributes.find(option.name);
      if (value != header.attributes.end()) count(options_, option.name, value->second);
    }
    for (const std::string& name : header.chosen) {
      if (name.starts_with(options::kSetPrefix)) count(constants_, name, header.setting.at(name));
    }
    const std::string scheme = header.text("scheme"), id = scheme_id(header);
    name_is_shared_ |= scheme_ids_.try_emplace(scheme, id).first->second != id;
  }

  Names leading_columns() const {
    Names columns{"run", "label", "verdict", "scheme", "depth", "seed", "lr"};
    const auto consider = [&](const std::string& name, const Use& use) {
      if (request_.all_options || use.equal_to_first < files_) append_once(columns, name);
    };
    if (name_is_shared_) columns.emplace_back("scheme_id");
    for (const options::Option& option : options::option_table()) {
      if (attributes_.contains(option.name)) consider(option.name, options_.at(option.name));
    }
    for (const auto& [name, use] : constants_) consider(name, use);
    return columns;
  }

  std::vector<StatColumn> stat_columns() const {
    std::vector<StatColumn> all;
    Names names;
    for (const std::string& dataset : datasets_) {
      const Extent extent = extents_.at(dataset);
      if (extent == Extent::other) continue;
      names.push_back(dataset);
      if (extent != Extent::step_layer_matrix) {
        all.push_back({dataset, dataset, extent});
        continue;
      }
      for (const std::string& matrix : matrices_) {
        names.push_back(fmt::format("{}_{}", dataset, matrix));
        all.push_back({names.back(), dataset, extent, matrix});
      }
    }
    if (request_.stats.empty()) {
      std::erase_if(all, [&](const StatColumn& column) {
        return table_of(column.extent) != request_.table || column.extent == Extent::layer;
      });
      std::ranges::stable_sort(
          all, {}, [](const StatColumn& column) { return column.extent == Extent::step; });
      if (all.empty() && request_.table == ExportTable::parameters) {
        throw InputError("--table parameters needs runs with --stats all+parameters");
      }
      return all;
    }

    std::vector<StatColumn> chosen;
    for (const std::string& typed : request_.stats) {
      const std::string& name = known(typed, names);
      for (const StatColumn& column : all) {
        if (column.name != name && column.dataset != name) continue;
        if (table_of(column.extent) != request_.table) {
          throw InputError(fmt::format("--stat {} is not in this table; use --table {}", name,
                                       kTableNames[size_t(table_of(column.extent))]));
        }
        if (std::ranges::count(chosen, column.name, &StatColumn::name) == 0) {
          chosen.push_back(column);
        }
      }
    }
    return chosen;
  }

  static const std::string& known(const std::string& typed, const Names& names) {
    auto found = std::ranges::find(names, typed);
    if (found == names.end()) found = std::ranges::find(names, folded(typed), folded);
    if (found != names.end()) return *found;
    const std::string suggestion = did_you_mean(typed, names);
    throw InputError(fmt::format(
        "--stat '{}' is in none of these runs{}", typed,
        suggestion.empty() ? fmt::format(", which have {}", fmt::join(names, ", ")) : suggestion));
  }

  const ExportRequest& request_;
  size_t files_ = 0;
  std::set<std::string> attributes_;
  std::map<std::string, Use> options_, constants_;
  std::map<std::string, std::string> scheme_ids_;  // by scheme
  bool name_is_shared_ = false;                    // by two definitions
  Names datasets_, matrices_;
  std::map<std::string, Extent> extents_;
  std::set<int64_t> steps_not_seen_;
};

}  // namespace

std::vector<int64_t> steps_of(const store::Reader& file, ExportTable table) {
  if (table != ExportTable::steps) {
    return file.has("step") ? file.read<int64_t>("step") : std::vector<int64_t>();
  }
  std::vector<int64_t> steps(file.shape("loss").at(0));
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

Names labels_of(const store::Reader& file, const char* name, size_t size) {
  return file.has(name) ? file.read_strings(name) : Names(size);
}

std::string scheme_id(const runs::Header& header) {
  return header.text("scheme_id") +
         (header.number("outdated") > 0 ? "-" + header.text("definition_hash") : "");
}

SurveyedFiles survey_files(const std::vector<std::filesystem::path>& run_files,
                           const ExportRequest& request) {
  Survey survey(request);
  SurveyedFiles result;
  result.problems = runs::read_each(run_files, [&](const std::filesystem::path& path) {
    survey.add(store::Reader(path));
    result.readable.push_back(path);
  });
  result.columns = survey.columns();
  return result;
}

}  // namespace depthscope::exports
