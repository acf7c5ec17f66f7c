// What can be said of the held-out losses of two groups.
#pragma once

#include "compare/grouping.hpp"

namespace depthscope::compare {

// Numbers of parameters within this share count as equal: a final norm more or less is no news.
inline constexpr double kEqualSizes = 0.01;

struct Contrast {
  Estimate difference;          // the first's loss minus the second's, paired by seed
  bool is_settled = false;      // its interval does not include 0
  double seeds_needed = kNone;  // if it has an interval, and that includes 0
};

Contrast contrast_of(const Group& one, const Group& other);

// The options in which they differ.
OptionNames differences(const Group& one, const Group& other);

// Whether one is lower. It adds what else differs, beyond one option and those that the reader has
// been `told` of, and the numbers of parameters if they are unequal.
std::string contrast_text(const Group& one, const std::string& name, const Group& other,
                          const std::string& other_name, const OptionNames& told = {});

}  // namespace depthscope::compare
