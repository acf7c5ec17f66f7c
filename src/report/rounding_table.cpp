// What rounding did in each setting that has a 16-bit precision.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "report/analyses.hpp"

namespace depthscope::report {
namespace {

template <class Read>
std::vector<double> values_of(const Group& group, const Read& read) {
  std::vector<double> values;
  values.reserve(group.runs.size());
  for (const RunSummary* run : group.runs)
    values.push_back(double(std::invoke(read, run->rounding)));
  return values;
}

// The median, if every seed has such a block.
double common_block(const Group& group, BlockPlace RoundingSigns::*field) {
  const std::vector<double> blocks =
      values_of(group, [&](const RoundingSigns& signs) { return (signs.*field).number; });
  const bool all = std::ranges::none_of(blocks, [](double block) { return std::isnan(block); });
  return all ? std::round(median(blocks)) : kNone;
}

// Of the seed with the fewest, so that it holds for the others too.
std::string finding(const Group& group) {
  std::vector<std::string> fewest = rounding_warnings(group.first().rounding);
  for (const RunSummary* run : group.runs) {
    std::vector<std::string> clauses = rounding_warnings(run->rounding);
    if (clauses.size() < fewest.size()) fewest = std::move(clauses);
  }
  return fmt::to_string(fmt::join(fewest, "; "));
}

}  // namespace

Table rounding_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  for (const Group& group : groups) {
    const RoundingSigns& first = group.first().rounding;
    if (first.precision.empty()) continue;
    const auto values = [&](auto field) { return values_of(group, field); };
    Row row = head(group);
    row.add("runs", int64_t{std::ssize(group.runs)})
        .add_flag("best_rate", group.best_rate)
        .add("measured",
             group.count([](const RunSummary& run) { return run.rounding.is_measured; }))
        .add("rounding_error", arithmetic_mean(values(&RoundingSigns::output_error)))
        .add("grad_rounding_error", arithmetic_mean(values(&RoundingSigns::gradient_error)))
        .add("residual_unchanged", arithmetic_mean(values(&RoundingSigns::residual_unchanged)))
        .add("weights_unchanged", arithmetic_mean(values(&RoundingSigns::weights_unchanged)))
        .add("rounded_away_from_block", common_block(group, &RoundingSigns::rounded_away_from))
        .add("underflow_block", common_block(group, &RoundingSigns::underflow_at))
        .add("overflow_block", common_block(group, &RoundingSigns::overflow_at))
        .add("final_loss_scale",
             first.is_float16() ? std::ranges::min(values(&RoundingSigns::loss_scale)) : kNone)
        .add("skipped_updates", first.is_float16() && first.updates > 0
                                    ? std::ranges::max(values(&RoundingSigns::skipped_updates))
                                    : kNone)
        .add("finding", finding(group));
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::report
