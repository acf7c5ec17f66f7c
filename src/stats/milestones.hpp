// The steps that a run records by default. They are also the ones that its diagnosis reads.
#pragma once

#include <algorithm>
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

struct StepRange {
  int64_t begin = 0, end = 0;
  int64_t size() const { return end - begin; }
};

// A failed run also records every step from shortly before its onset, where `--at onset` starts.
inline constexpr int64_t kStepsBeforeOnset = 5, kDenseSteps = 16;
inline int64_t shortly_before(int64_t onset) {
  return std::max<int64_t>(onset - kStepsBeforeOnset, 0);
}

}  // namespace depthscope::stats
