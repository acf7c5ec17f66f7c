// What depth buys: how the held-out loss falls as blocks are added, and whether size alone would
// do.
#pragma once

#include "compare/grouping.hpp"

namespace depthscope::compare {

// Groups that differ only in their depth, each at its best learning rate, from the shallowest on.
using Ladder = Groups;
std::vector<Ladder> ladders_of(const std::vector<Group>& groups);

// The fall of the loss for each doubling of the depth, paired by seed.
Estimate gain_per_doubling(const Group& shallow, const Group& deep);

// Against the shallowest models that differ from the group only in their sizes, and have as many
// parameters. Between two of those, the loss is linear in the logarithm of that number.
struct EqualSize {
  double depth = kNone;  // none if there are no such models
  Estimate gain = {};    // their loss minus the group's, paired by seed
};
EqualSize at_equal_size(const Group& group, const std::vector<Group>& groups);

}  // namespace depthscope::compare
