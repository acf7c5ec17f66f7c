#include "compare/sweep.hpp"

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"

namespace depthscope::compare {

Sweep::Sweep(const Family& family) : rates(family.groups) {
  std::erase_if(rates, [](const Group* group) { return !group->is_finished(); });
  Trials trials;
  for (const Group* rate : rates) {
    if (rate->first().steps > 0) trials[rate->first().lr] = rate->trial();
  }
  lowest_loss = at(compare::lowest_loss(trials).at);
  // A run that ends in its warm-up never has the rate that it is named by.
  if (rates.empty() || rates.front()->first().ends_in_warmup()) return;
  best = best_rate(trials);
  limit = largest_stable_rate(trials);
}

const Group* Sweep::at(double lr) const {
  const auto found = std::ranges::find(rates, lr, [](const Group* g) { return g->first().lr; });
  return found == rates.end() ? nullptr : *found;
}

std::string Sweep::why_past_the_limit() const {
  const Group* const past = at(limit.above);
  if (past == nullptr) return "";
  if (past->has_failed()) return past->worst().account.evidence;
  return sentence(
      "The {} is {} where a learning rate of {} reaches {}, so most of the gain "
      "over a model that ignores its input ({}) is lost.",
      past->first().loss_name, brief(past->trial().loss), lowest_loss->first().lr,
      brief(lowest_loss->trial().loss), past->first().number("baseline_loss"));
}

void mark_rates(std::vector<Group>& groups) {
  for (const Family& family : families(groups, {"lr"})) {
    const Sweep sweep(family);
    const std::vector<const Group*>& rates = sweep.rates;
    // If no rate is any good, the lowest stands for the family, since it says most about the model.
    const Group* chosen = sweep.lowest_loss;
    if (chosen == nullptr || (chosen->has_failed() && !chosen->trial().learnt)) {
      chosen = (rates.empty() ? family.groups : rates)[0];
    }
    const Group* const best = sweep.at(sweep.best.at);
    for (const Group* member : family.groups) {
      Group& group = groups[member->id];
      group.best_rate = member == chosen;
      group.rates = std::ssize(rates);
      group.past_limit = best != nullptr && group.first().lr > sweep.best.at &&
                         !group.has_failed() && loses_most_of(best->trial(), group.trial());
      if (member != best || rates.size() < 2) continue;
      if (member == rates.front()) group.edge = "lowest";
      if (member == rates.back()) group.edge = "highest";
    }
  }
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

}  // namespace depthscope::compare
