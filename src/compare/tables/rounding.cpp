// What rounding did in each setting that has a 16-bit precision.
#include <algorithm>
#include <cmath>
#include <functional>

#include "base/brief.hpp"
#include "compare/tables/tables.hpp"

namespace depthscope::compare {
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
double common_block(const Group& group, runs::BlockPlace Rounding::*field) {
  const std::vector<double> blocks =
      values_of(group, [&](const Rounding& signs) { return (signs.*field).number; });
  const bool all = std::ranges::none_of(blocks, [](double block) { return std::isnan(block); });
  return all ? std::round(median(blocks)) : kNone;
}

// The diagnosis has the signs that every run records. The others need --stats all+rounding.
std::vector<std::string> harm_in(const RunSummary& run) {
  constexpr double kLargeOutputError = 0.1, kLargeGradientError = 0.3;
  const Rounding& rounding = run.rounding;
  std::vector<std::string> clauses = run.account.of_rounding;
  if (rounding.rounded_away_from) {
    clauses.push_back(
        sentence("from {} on, most of the residual branch is rounded away ({} of its elements)",
                 rounding.rounded_away_from.name, percent(rounding.rounded_away)));
  }
  if (rounding.output_error > kLargeOutputError) {
    clauses.push_back("rounding changes the last block's output by " +
                      percent(rounding.output_error));
  }
  if (rounding.gradient_error > kLargeGradientError && !rounding.underflow_at) {
    clauses.push_back("rounding changes the first block's gradient by " +
                      percent(rounding.gradient_error));
  }
  return clauses;
}

// Of the seed with the fewest, so that it holds for the others too.
std::string finding(const Group& group) {
  std::vector<std::string> fewest = harm_in(group.first());
  for (const RunSummary* run : group.runs) {
    std::vector<std::string> clauses = harm_in(*run);
    if (clauses.size() < fewest.size()) fewest = std::move(clauses);
  }
  return joined(fewest, "; ");
}

}  // namespace

Table rounding_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  for (const Group& group : groups) {
    const Rounding& first = group.first().rounding;
    if (first.precision.empty()) continue;
    const auto values = [&](auto field) { return values_of(group, field); };
    Row row = head(group);
    row.add(column::runs, int64_t{std::ssize(group.runs)})
        .add_flag(column::best_rate, group.best_rate)
        .add(column::measured,
             group.count([](const RunSummary& run) { return run.rounding.is_measured; }))
        .add_mean(column::rounding_error, values(&Rounding::output_error))
        .add_mean(column::grad_rounding_error, values(&Rounding::gradient_error))
        .add_mean(column::residual_unchanged, values(&Rounding::residual_unchanged))
        .add_mean(column::weights_unchanged, values(&Rounding::weights_unchanged))
        .add(column::rounded_away_from_block, common_block(group, &Rounding::rounded_away_from))
        .add(column::underflow_block, common_block(group, &Rounding::underflow_at))
        .add(column::overflow_block, common_block(group, &Rounding::overflow_at))
        .add(column::final_loss_scale,
             first.is_float16() ? std::ranges::min(values(&Rounding::loss_scale)) : kNone)
        .add(column::skipped_updates, first.is_float16() && first.updates > 0
                                          ? std::ranges::max(values(&Rounding::skipped_updates))
                                          : kNone)
        .add(column::finding, finding(group));
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::compare
