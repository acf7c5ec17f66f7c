// Takes one run from wherever it stands to its end, or to the next interruption.
#pragma once

#include <atomic>

#include "study/progress.hpp"
#include "study/saved_states.hpp"
#include "study/scheduler.hpp"
#include "study/settings.hpp"

namespace depthscope::study {

enum class Outcome { complete, interrupted, held_elsewhere, failed };

struct Surroundings {
  const Settings& settings;
  const SavedStates& saved_states;
  Scheduler& scheduler;
  Progress& progress;
  std::atomic<bool>& saved_work;  // set once a file holds steps that none held before
};

// Does not throw: it reports a failure through `progress`.
Outcome attempt(const Job& job, const Surroundings& around);

}  // namespace depthscope::study
