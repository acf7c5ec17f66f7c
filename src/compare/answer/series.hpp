// A study as its answer sees it: for each series, the one group that speaks for each depth.
#pragma once

#include "compare/grouping.hpp"

namespace depthscope::compare {

struct Series {
  // By rising depth: the longest training, at its best learning rate among those that did not fail.
  // If all failed, the lowest says most about the model.
  Groups depths;
  // The first from which on every depth fails. A probe that has not failed does not count.
  const Group* failure = nullptr;

  const Group* deepest_trained(int64_t below = INT64_MAX) const;  // and not failed; null if none is
};

std::vector<Series> series_of(const std::vector<Group>& groups);

std::string depth_text(const Group& group);  // "12 blocks", "6+6 blocks"
std::string rate_text(const Group& group);   // "a learning rate of 0.001"
std::string loss_text(const Group& group);   // the held-out loss, with its interval
// " with 2 of 3 seeds", unless all seeds have the group's diagnosis.
std::string seeds_clause(const Group& group);

// "a, b and 7 more".
std::string some_of(std::vector<std::string> names, size_t most = 6);
// "2 for a and b, and 3 for c", or for many "between 2 (a) and 9 (k)".
std::string each_of(std::vector<std::pair<double, std::string>> values);

}  // namespace depthscope::compare
