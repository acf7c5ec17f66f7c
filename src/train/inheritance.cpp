#include <fmt/format.h>

#include <map>

#include "model/model.hpp"
#include "train/run.hpp"

namespace depthscope::train {
namespace {

std::string shape_text(const model::Parameter& p) {
  if (p.is_transposed()) {
    const std::string copies = p.copies > 1 ? fmt::format("{}, ", p.copies) : "";
    return fmt::format("[{}{}, {}]", copies, p.cols, p.rows_of_copy());
  }
  return p.rows == 1 ? fmt::format("[{}]", p.cols) : fmt::format("[{}, {}]", p.rows, p.cols);
}

}  // namespace

std::string why_weights_do_not_fit(const RunOptions& parent, const RunOptions& branch) {
  const model::Model<float> old_model(parent), new_model(branch);
  const model::ParameterTable &old_table = old_model.parameters(),
                              &new_table = new_model.parameters();
  std::map<std::string, const model::Parameter*> places;
  new_table.for_homes(
      [&](const model::Home& home) { places[new_table.name(home).text()] = home.parameter; });
  std::string reason;
  old_table.for_homes([&](const model::Home& home) {
    if (!reason.empty()) return;
    const std::string name = old_table.name(home).text();
    const auto place = places.find(name);
    if (place == places.end()) {
      reason = fmt::format("the branch has no place for {}", name);
    } else if (place->second->rows != home.parameter->rows ||
               place->second->cols != home.parameter->cols) {
      reason = fmt::format("{} has the shape {}, but the branch needs {}", name,
                           shape_text(*home.parameter), shape_text(*place->second));
    }
  });
  return reason;
}

}  // namespace depthscope::train
