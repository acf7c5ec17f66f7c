// Learning rates: the best, the largest that is stable, and how much the choice matters.
#include <algorithm>
#include <cmath>

#include "compare/tables/tables.hpp"

namespace depthscope::compare {
namespace {

// Sensitivity is defined on the training loss.
double capped_loss(const RunSummary& run) {
  if (run.was_given_up()) return std::fmin(run.number("final_loss"), run.initial_loss);
  return run.interrupted() ? kNone : std::fmin(run.final_loss, run.initial_loss);
}

// Wortsman et al. 2023, for each seed that has finished at every rate.
Estimate sensitivity(const std::vector<const Group*>& rates, const Group& best) {
  std::vector<double> by_seed;
  for (const RunSummary* at_best : best.runs) {
    double sum = 0;
    for (const Group* rate : rates) {
      const RunSummary* run = rate->with_seed(at_best->seed);
      sum += run != nullptr ? capped_loss(*run) - capped_loss(*at_best) : kNone;
    }
    by_seed.push_back(sum / static_cast<double>(rates.size()));
  }
  return arithmetic_mean(by_seed);
}

}  // namespace

void add_rate_limits(Row& row, const Sweep& sweep) {
  const Bracket &best = sweep.best, &limit = sweep.limit;
  const auto name_at = [&](double lr) {
    return std::isnan(lr) ? "" : health_name(sweep.at(lr)->health());
  };
  row.add(column::best_lr_low, best.below)
      .add(column::best_lr_high, best.above)
      .add(column::best_diagnosis, name_at(best.at))
      .add(column::largest_stable_lr, limit.at)
      .add(column::stable_diagnosis, name_at(limit.at))
      .add(column::failing_lr, limit.above)
      .add(column::failing_diagnosis, name_at(limit.above))
      .add(column::reason, sweep.why_past_the_limit());
}

Table rate_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  for (const Family& family : families(groups, {"lr"})) {
    const Sweep sweep(family);
    if (!sweep.has_answers()) continue;
    const std::vector<const Group*>& rates = sweep.rates;

    double largest_trained = kNone;
    for (const Group* rate : rates) {
      if (rate->all(&RunSummary::healthy)) largest_trained = rate->first().lr;
    }
    int64_t interrupted = 0;
    for (const Group* rate : family.groups) interrupted += rate->count(&RunSummary::interrupted);
    const Group* best = sweep.lowest_loss;
    const Group& shown = best != nullptr ? *best : *rates.front();
    Row row = head(shown);
    row.add(column::best_lr, sweep.best.at)
        .add(column::edge, shown.edge)
        .add(column::runs, std::ssize(shown.runs))
        .add_mean(column::final_loss, shown.values(&RunSummary::final_loss))
        .add_mean(column::eval_loss, shown.values(&RunSummary::eval_loss))
        .add(column::largest_trained_lr, largest_trained)
        .add(column::sensitivity, best != nullptr ? sensitivity(rates, *best) : Estimate{})
        .add(column::rates, std::ssize(rates))
        .add(column::lowest_lr, rates.front()->first().lr)
        .add(column::highest_lr, rates.back()->first().lr)
        .add(column::interrupted, interrupted);
    add_rate_limits(row, sweep);
    std::vector<double> interpolated;
    for (const auto& [seed, rate] : interpolated_rates(rates)) interpolated.push_back(rate);
    row.add_mean(column::interpolated_lr, interpolated);
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::compare
