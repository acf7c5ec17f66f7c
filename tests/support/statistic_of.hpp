// Computes one statistic of made-up values, without a model.
#pragma once

#include <array>
#include <stdexcept>

#include "stats/accumulator.hpp"
#include "stats/catalogue.hpp"

namespace depthscope::testing {

// `sequences` are a sublayer's outputs, each [tokens, width]. They are merged if the statistic can.
inline double statistic_of(std::string_view name, int64_t width,
                           const std::vector<std::vector<double>>& sequences) {
  static const auto kernels = kernels::kernels_for<double>("");
  for (const stats::Entry& entry : stats::catalogue()) {
    if (entry.statistic().name != name) continue;
    const bool merged = stats::is_merged(entry.definition->reads);
    const auto slots =
        std::get<stats::Definition::Factory<double>>(entry.definition->factories)({64, width}, 2);
    std::vector<double> workspace(width);
    for (const std::vector<double>& values : sequences) {
      const stats::Matrix<double> output{&kernels, values.data(), std::ssize(values) / width,
                                         width};
      slots->reset(1);
      slots->add(merged ? 1 : 0,
                 stats::Tokens<double>{output, output, output, nullptr, nullptr, workspace});
      if (merged) slots->merge(0, 1);
    }
    std::array<double, stats::Definition::kMostStatistics> values{};
    slots->finish(0, values);
    return values.at(entry.position);
  }
  throw std::invalid_argument("there is no such statistic");
}

}  // namespace depthscope::testing
