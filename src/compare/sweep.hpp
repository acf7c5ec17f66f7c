// Groups that differ only in their learning rate: the best one, and the limit.
#pragma once

#include "compare/grouping.hpp"

namespace depthscope::compare {

struct Sweep {
  std::vector<const Group*> rates;  // those with a finished run, rising
  const Group* lowest_loss;         // null if every run diverged
  Bracket best, limit;              // none if the warm-up is longer than the runs

  explicit Sweep(const Family& family);
  bool has_answers() const { return rates.size() > 1 && !rates[0]->first().ends_in_warmup(); }
  const Group* at(double lr) const;        // null for a rate that is none
  std::string why_past_the_limit() const;  // of the first rate above it; empty if there is none
};

// Sets `best_rate`, `rates`, `edge` and `past_limit`.
void mark_rates(std::vector<Group>& groups);

// By seed, of groups that differ only in their rate. A seed that has none is left out.
std::map<int64_t, double> interpolated_rates(const std::vector<const Group*>& rates);

}  // namespace depthscope::compare
