// Each table of `compare`. compare/columns.hpp declares their columns.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compare/branches.hpp"
#include "compare/sweep.hpp"

namespace depthscope::compare {

// outcomes.cpp
Table group_table(const std::vector<Group>& groups);
Table run_table(const std::vector<Group>& groups);
Table deepest_table(const std::vector<Group>& groups);
void add_onset(Row& row, const RunSummary& run);
void add_depth_limit(Row& row, const Family& family);

// branches.cpp
Table branch_table(const std::vector<Branching>& branchings);

// gains.cpp
Table gain_table(const std::vector<Group>& groups);

// rates.cpp
Table rate_table(const std::vector<Group>& groups);
void add_rate_limits(Row& row, const Sweep& sweep);

// pairs.cpp
struct Pair {
  const Group *group, *base;
  std::string base_name;
};
struct Pairs {
  std::string baseline;  // as it was typed
  Table by_setting;
  Table at_best_rates;
  // For the answer: those at the greatest depth that have losses, at the best rates if any are.
  std::vector<Pair> deepest;
  bool deepest_are_tuned = false;
  int64_t unmatched = 0;  // groups for which the baseline has no counterpart
};
// The baseline is a label, a scheme or OPTION=VALUE.
Pairs pair_tables(const std::vector<Group>& groups, const std::vector<RunSummary>& runs,
                  const std::string& baseline);

// pretrained.cpp
Table pretrained_table(const std::vector<Group>& groups);

// rounding.cpp
Table rounding_table(const std::vector<Group>& groups);

// stats.cpp
Table stat_table(const std::vector<Group>& groups, const std::vector<Quantity>& quantities);

// scaling.cpp; the quantities are those that the runs were summarised with, and the groups have
// their `x` of the option `against`.
struct Scaling {
  Table fits;
  Table points;
};
Scaling scaling_tables(const std::vector<Group>& groups, const std::vector<Quantity>& quantities,
                       const std::string& against);

}  // namespace depthscope::compare
