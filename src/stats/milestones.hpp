// The steps that a run records by default. They are also the ones that its diagnosis reads.
#pragma once

#include <cstdint>

namespace depthscope::stats {

// 0, 1, 2, 4, 7, 10, and from there 1.4 times the one before, rounded up.
inline int64_t next_milestone(int64_t step) {
  if (step == 0) return 1;
  return step < 4 ? 2 * step : step < 10 ? step + 3 : (7 * step + 4) / 5;
}

// Whether there is one after the step `previous`, up to and including `step`.
inline bool passes_milestone(int64_t previous, int64_t step) {
  int64_t milestone = 0;
  while (milestone <= previous) milestone = next_milestone(milestone);
  return milestone <= step;
}

}  // namespace depthscope::stats
