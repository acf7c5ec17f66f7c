// The best learning rate and the limits of stability among some trials, and which trial would
// narrow them most. A plan depends on the trials alone, so a search that is repeated takes the same
// path and finds its runs done.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "report/estimate.hpp"

namespace depthscope::report {

inline constexpr size_t kMostRateTrials = 10;
// A depth is found once one that is this much deeper fails.
inline constexpr double kDepthResolution = 1.1;

// One rate or depth, over its seeds.
struct Trial {
  double loss = kNone;   // by which rates are ranked; none if every seed diverged
  bool stable = false;   // no seed is dead or unstable
  bool trained = false;  // some seed has that verdict
  bool learnt = false;   // some seed has learnt anything at all
};
using Trials = std::map<double, Trial>;

// An answer, with the nearest values on either side that were tried. Each may be none.
struct Bracket {
  double below = kNone, at = kNone, above = kNone;
};

// Among runs that learn nothing, a dead one has the lowest loss, since it fits the tokens'
// frequencies first. So a rate that failed without training counts only if all did.
Bracket lowest_loss(const Trials& trials);
// The same, but none unless a run has learnt something at that rate.
Bracket best_rate(const Trials& trials);
// The minimum of the parabola in log(rate) through the lowest loss and its two neighbours. It is
// none if the best rate is at an end of those tried or did not train.
double interpolated_rate(const Trials& trials);
// If nothing is stable, each of these two limits is none, with the lowest trial `above` it.
// Going up from the best stable rate, the last before one fails. A rate beyond that is stable by
// luck.
Bracket largest_stable_rate(const Trials& trials);
Bracket deepest_stable(const Trials& trials);

// Each gives the next value to try, or nothing once the search is over. `grid` rises by factors of
// at most 2.
std::optional<double> next_rate(const std::vector<double>& grid, const Trials& trials);
std::optional<double> next_depth(const std::vector<double>& grid, const Trials& trials);

}  // namespace depthscope::report
