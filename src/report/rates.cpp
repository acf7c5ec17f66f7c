// Learning rates: the best, the largest that trains, and how much the choice matters.
#include <algorithm>
#include <cmath>

#include "report/analyses.hpp"

namespace depthscope::report {
namespace {

// min(final loss, initial loss), so that a diverged run counts as having learnt nothing.
double capped_loss(const RunSummary& run) {
  return run.interrupted() ? kNone : std::fmin(run.final_loss, run.initial_loss);
}

double mean_capped_loss(const Group* group) {
  std::vector<double> losses;
  losses.reserve(group->runs.size());
  for (const RunSummary* run : group->runs) losses.push_back(capped_loss(*run));
  return arithmetic_mean(losses).mean;
}

// A family's groups that have a finished run, by rising rate.
std::vector<const Group*> finished_rates(const Family& family) {
  std::vector<const Group*> rates = family.groups;
  std::erase_if(rates, [](const Group* group) {
    return group->count(&RunSummary::interrupted) == std::ssize(group->runs);
  });
  return rates;
}

// None if every run diverged.
const Group* best_of(std::vector<const Group*> rates) {
  std::erase_if(rates, [](const Group* group) { return group->all(&RunSummary::diverged); });
  return rates.empty() ? nullptr : std::ranges::min(rates, {}, mean_capped_loss);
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

void mark_best_rates(std::vector<Group>& groups) {
  for (const Family& family : families(groups, {"lr"})) {
    const std::vector<const Group*> rates = finished_rates(family);
    const Group* best = best_of(rates);
    // Where nothing is left to choose from, the lowest rate stands for the family.
    const Group* chosen = best != nullptr ? best : (rates.empty() ? family.groups : rates).front();
    for (const Group* member : family.groups) {
      Group& group = groups[member->id];
      group.best_rate = member == chosen;
      group.rates = std::ssize(rates);
      if (member != best || rates.size() < 2) continue;
      if (member == rates.front()) group.edge = "lowest";
      if (member == rates.back()) group.edge = "highest";
    }
  }
}

Table rate_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  for (const Family& family : families(groups, {"lr"})) {
    const std::vector<const Group*> rates = finished_rates(family);
    if (rates.size() < 2) continue;
    double largest_trained = kNone;
    for (const Group* rate : rates) {
      if (rate->all(&RunSummary::trained)) largest_trained = rate->first().lr;
    }
    int64_t interrupted = 0;
    for (const Group* rate : family.groups) interrupted += rate->count(&RunSummary::interrupted);
    const Group* best = best_of(rates);
    const Group& shown = best != nullptr ? *best : *rates.front();
    table.push_back(
        head(shown)
            .add("best_lr", best != nullptr ? best->first().lr : kNone)
            .add("edge", shown.edge)
            .add("runs", std::ssize(shown.runs))
            .add("final_loss", arithmetic_mean(shown.values(&RunSummary::final_loss)))
            .add("eval_loss", arithmetic_mean(shown.values(&RunSummary::eval_loss)))
            .add("largest_trained_lr", largest_trained)
            .add("sensitivity", best != nullptr ? sensitivity(rates, *best) : Estimate{})
            .add("rates", std::ssize(rates))
            .add("lowest_lr", rates.front()->first().lr)
            .add("highest_lr", rates.back()->first().lr)
            .add("interrupted", interrupted));
  }
  return table;
}

}  // namespace depthscope::report
