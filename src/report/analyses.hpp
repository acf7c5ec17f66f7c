// Each table of `compare`. docs/reference/tables.md defines their columns.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/grouping.hpp"
#include "report/table.hpp"

namespace depthscope::report {

// outcomes.cpp
Table group_table(const std::vector<Group>& groups);
Table run_table(const std::vector<Group>& groups);
Table deepest_table(const std::vector<Group>& groups);
void add_depth_limit(Row& row, const Family& family);

// rates.cpp
void mark_best_rates(std::vector<Group>& groups);
Table rate_table(const std::vector<Group>& groups);
const Group* best_rate_of(const Family& family);  // null if no run learnt anything
void add_rate_limits(Row& row, const Family& family);
// By seed, of groups that differ only in their rate. A seed that has none is left out.
std::map<int64_t, double> interpolated_rates(const std::vector<const Group*>& rates);

// pairs.cpp
struct Pairs {
  Table by_setting;
  Table at_best_rates;
  int64_t unmatched = 0;  // groups for which the baseline has no counterpart
};
// The baseline is a label, a scheme or OPTION=VALUE.
Pairs pair_tables(const std::vector<Group>& groups, const std::vector<RunSummary>& runs,
                  const std::string& baseline);

// pretrained_table.cpp
Table pretrained_table(const std::vector<Group>& groups);

// rounding_table.cpp
Table rounding_table(const std::vector<Group>& groups);

// by_setting.cpp
Table stat_table(const std::vector<Group>& groups, const std::vector<Quantity>& quantities);

// scaling.cpp; the quantities are those that the runs were summarised with, and the groups have
// their `x` of the option `against`.
struct Scaling {
  Table fits;
  Table points;
};
Scaling scaling_tables(const std::vector<Group>& groups, const std::vector<Quantity>& quantities,
                       const std::string& against);

}  // namespace depthscope::report
