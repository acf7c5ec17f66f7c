// Which trial would narrow a search most. A plan depends on the trials alone, so a search that is
// repeated takes the same path and finds its runs done.
#pragma once

#include <optional>
#include <vector>

#include "compare/limits.hpp"

namespace depthscope::search {

using compare::Bracket, compare::Trial, compare::Trials;

// Each gives the next value to try, or nothing once the search is over. `grid` rises by factors of
// at most 2.
std::optional<double> next_rate(const std::vector<double>& grid, const Trials& trials);
std::optional<double> next_depth(const std::vector<double>& grid, const Trials& trials);

}  // namespace depthscope::search
