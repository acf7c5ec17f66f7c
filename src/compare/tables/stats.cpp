// The chosen quantities for each setting, as means over its seeds.
#include <algorithm>

#include "compare/tables/tables.hpp"

namespace depthscope::compare {
namespace {

// These are bounded, or can be negative. The others are sizes, which spread over decades.
bool has_arithmetic_mean(const std::string& stat) {
  return std::ranges::any_of(
      std::array{"loss", "similarity", "cosine", "entropy", "stream_mean", "learned_", "_feature",
                 "_sink"},
      [&](const char* word) { return stat.find(word) != std::string::npos; });
}

// A geometric mean needs values above 0.
bool is_ever_zero_or_less(const std::vector<Group>& groups, size_t quantity) {
  return std::ranges::any_of(groups, [&](const Group& group) {
    return std::ranges::any_of(group.runs, [&](const RunSummary* run) {
      return std::ranges::any_of(run->measurements[quantity].values,
                                 [](double x) { return x <= 0; });
    });
  });
}

}  // namespace

Table stat_table(const std::vector<Group>& groups, const std::vector<Quantity>& quantities) {
  const RowHeads head(groups);
  std::vector<bool> is_arithmetic(quantities.size());
  for (size_t q = 0; q < quantities.size(); ++q)
    is_arithmetic[q] = quantities[q].is_added || has_arithmetic_mean(quantities[q].stat) ||
                       is_ever_zero_or_less(groups, q);
  Table table;
  for (const Group& group : groups) {
    for (size_t q = 0; q < quantities.size(); ++q) {
      const Quantity& quantity = quantities[q];
      std::vector<std::vector<double>> by_stack;
      bool by_layer = false;
      for (const RunSummary* run : group.runs) {
        const Measurement& measurement = run->measurements[q];
        by_layer |= measurement.by_layer;
        by_stack.resize(std::max(by_stack.size(), measurement.values.size()));
        for (size_t stack = 0; stack < measurement.values.size(); ++stack) {
          by_stack[stack].push_back(measurement.values[stack]);
        }
      }
      const bool arithmetic = is_arithmetic[q];
      for (size_t stack = 0; stack < by_stack.size(); ++stack) {
        table.push_back(
            head(group)
                .add(column::quantity, quantity.name(by_layer))
                .add(column::step, quantity.step == kLastStep ? group.first().steps : quantity.step)
                .add(column::stack, by_stack.size() == 1 ? ""
                                    : stack == 0         ? "encoder"
                                                         : "decoder")
                .add(column::runs, std::ssize(group.runs))
                .add(column::mean, arithmetic ? "arithmetic" : "geometric")
                .add(column::value,
                     (arithmetic ? arithmetic_mean : geometric_mean)(by_stack[stack])));
      }
    }
  }
  return table;
}

}  // namespace depthscope::compare
