// The best learning rate and the limits of stability among some trials.
#pragma once

#include <map>

#include "base/estimate.hpp"

namespace depthscope::compare {

// One rate or depth, over its seeds.
struct Trial {
  double loss = kNone;   // by which rates are ranked; none if no seed has a final loss
  bool stable = false;   // no seed is dead or unstable
  bool trained = false;  // some seed has that verdict
  bool learnt = false;   // some seed has learnt anything at all
  double gain = kNone;   // how far `loss` is below that of a model that ignores its input
};
using Trials = std::map<double, Trial>;

// An answer, with the nearest values on either side that were tried. Each may be none.
struct Bracket {
  double below = kNone, at = kNone, above = kNone;
};

Bracket around(const Trials& trials, Trials::const_iterator answer);
Bracket below_all(const Trials& trials);

// Such a rate is past the limit, even though nothing blew up.
bool loses_most_of(const Trial& best, const Trial& higher_rate);

// Among runs that learn nothing, a dead one has the lowest loss, since it fits the tokens'
// frequencies first. So a rate that failed without training counts only if all did.
Bracket lowest_loss(const Trials& trials);
// The same, but none unless a run has learnt something at that rate.
Bracket best_rate(const Trials& trials);
// The minimum of the parabola in log(rate) through the lowest loss and its two neighbours. It is
// none if the best rate is at an end of those tried or did not train.
double interpolated_rate(const Trials& trials);
// If nothing is stable, each of these two limits is none, with the lowest trial `above` it.
// Going up from the best stable rate, the last before one fails or loses most of its gain. A rate
// beyond that is stable by luck.
Bracket largest_stable_rate(const Trials& trials);
Bracket deepest_stable(const Trials& trials);

}  // namespace depthscope::compare
