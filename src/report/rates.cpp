// Learning rates: the best, the largest that is stable, and how much the choice matters.
#include <algorithm>
#include <cmath>

#include "report/analyses.hpp"

namespace depthscope::report {
namespace {

// Sensitivity is defined on the training loss.
double capped_loss(const RunSummary& run) {
  return run.interrupted() ? kNone : std::fmin(run.final_loss, run.initial_loss);
}

// A family's groups that have a finished run, by rising rate.
std::vector<const Group*> finished_rates(const Family& family) {
  std::vector<const Group*> rates = family.groups;
  std::erase_if(rates, [](const Group* group) {
    return group->count(&RunSummary::interrupted) == std::ssize(group->runs);
  });
  return rates;
}

Trials trials_of(const std::vector<const Group*>& rates) {
  Trials trials;
  for (const Group* rate : rates) {
    if (rate->first().steps > 0) trials[rate->first().lr] = rate->trial();
  }
  return trials;
}

// Null for a rate that is none.
const Group* at_rate(const std::vector<const Group*>& rates, double lr) {
  const auto found = std::ranges::find(rates, lr, [](const Group* g) { return g->first().lr; });
  return found == rates.end() ? nullptr : *found;
}

// A run that ends in its warm-up never has the rate that it is named by.
bool reach_their_rates(const std::vector<const Group*>& rates) {
  return rates.empty() || !rates.front()->first().ends_in_warmup();
}

// Null if every run diverged.
const Group* lowest_loss_of(const std::vector<const Group*>& rates) {
  return at_rate(rates, lowest_loss(trials_of(rates)).at);
}

Bracket best_of(const std::vector<const Group*>& rates) {
  return reach_their_rates(rates) ? best_rate(trials_of(rates)) : Bracket{};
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
    const Group* best = lowest_loss_of(rates);
    // Where nothing is left to choose from, the lowest rate stands for the family.
    const Group* chosen = best != nullptr ? best : (rates.empty() ? family.groups : rates).front();
    const double best_lr = best_of(rates).at;
    for (const Group* member : family.groups) {
      Group& group = groups[member->id];
      group.best_rate = member == chosen;
      group.rates = std::ssize(rates);
      if (member != at_rate(rates, best_lr) || rates.size() < 2) continue;
      if (member == rates.front()) group.edge = "lowest";
      if (member == rates.back()) group.edge = "highest";
    }
  }
}

const Group* best_rate_of(const Family& family) {
  const std::vector<const Group*> rates = finished_rates(family);
  return at_rate(rates, best_of(rates).at);
}

std::map<int64_t, double> interpolated_rates(const std::vector<const Group*>& rates) {
  std::map<int64_t, Trials> trials_by_seed;
  for (const Group* rate : rates) {
    for (const RunSummary* run : rate->runs) {
      if (run->steps == 0 || run->interrupted() || run->ends_in_warmup()) continue;
      trials_by_seed[run->seed][run->lr] = {run->ranking_loss(), run->stable(), run->trained()};
    }
  }
  std::map<int64_t, double> by_seed;
  for (const auto& [seed, trials] : trials_by_seed) {
    if (const double rate = interpolated_rate(trials); !std::isnan(rate)) by_seed[seed] = rate;
  }
  return by_seed;
}

void add_rate_limits(Row& row, const Family& family) {
  const std::vector<const Group*> rates = finished_rates(family);
  const Bracket best = best_of(rates);
  const Bracket limit =
      reach_their_rates(rates) ? largest_stable_rate(trials_of(rates)) : Bracket{};
  const auto name_at = [&](double lr) {
    return std::isnan(lr) ? "" : health_name(at_rate(rates, lr)->worst().diagnosis.health);
  };
  row.add("best_lr_low", best.below)
      .add("best_lr_high", best.above)
      .add("best_diagnosis", name_at(best.at))
      .add("largest_stable_lr", limit.at)
      .add("stable_diagnosis", name_at(limit.at))
      .add("failing_lr", limit.above)
      .add("failing_diagnosis", name_at(limit.above));
}

Table rate_table(const std::vector<Group>& groups) {
  const RowHeads head(groups);
  Table table;
  for (const Family& family : families(groups, {"lr"})) {
    const std::vector<const Group*> rates = finished_rates(family);
    if (rates.size() < 2 || !reach_their_rates(rates)) continue;
    double largest_trained = kNone;
    for (const Group* rate : rates) {
      if (rate->all(&RunSummary::healthy)) largest_trained = rate->first().lr;
    }
    int64_t interrupted = 0;
    for (const Group* rate : family.groups) interrupted += rate->count(&RunSummary::interrupted);
    const Group* best = lowest_loss_of(rates);
    const Group& shown = best != nullptr ? *best : *rates.front();
    Row row = head(shown);
    row.add("best_lr", best_of(rates).at)
        .add("edge", shown.edge)
        .add("runs", std::ssize(shown.runs))
        .add("final_loss", arithmetic_mean(shown.values(&RunSummary::final_loss)))
        .add("eval_loss", arithmetic_mean(shown.values(&RunSummary::eval_loss)))
        .add("largest_trained_lr", largest_trained)
        .add("sensitivity", best != nullptr ? sensitivity(rates, *best) : Estimate{})
        .add("rates", std::ssize(rates))
        .add("lowest_lr", rates.front()->first().lr)
        .add("highest_lr", rates.back()->first().lr)
        .add("interrupted", interrupted);
    add_rate_limits(row, family);
    std::vector<double> interpolated;
    for (const auto& [seed, rate] : interpolated_rates(rates)) interpolated.push_back(rate);
    row.add(kInterpolatedRate, geometric_mean(interpolated));
    table.push_back(std::move(row));
  }
  return table;
}

}  // namespace depthscope::report
