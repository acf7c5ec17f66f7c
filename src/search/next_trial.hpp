// Which trials would narrow a search most. A plan depends on the trials alone, so a search that is
// repeated takes the same path and finds its runs done.
#pragma once

#include <vector>

#include "compare/limits.hpp"

namespace depthscope::search {

using compare::Bracket, compare::Trial, compare::Trials;

// Each gives the values to try next, side by side, or none once the search is over. `grid` rises by
// factors of at most 2. `guess` is a rate that may be the best.
std::vector<double> next_rates(const std::vector<double>& grid, const Trials& trials, double guess);
std::vector<double> next_depths(const std::vector<double>& grid, const Trials& trials);

}  // namespace depthscope::search
