// Runs repeat to the bit, so any earlier step can be had again: for a branch to start from, or to
// record the steps around an onset.
#pragma once

#include "study/job.hpp"
#include "study/progress.hpp"
#include "study/settings.hpp"

namespace depthscope::study {

// What a repetition may use.
struct Means {
  const Settings& settings;
  Progress& progress;
  int64_t budget;
  int max_threads;
  std::function<int()> threads;  // for the next step
};

// Sees to it that the folder has the state from which the branch starts, as
// Folder::branch_point(). Returns false if it was stopped, after saving how far it has come.
bool make_branch_point(const options::RunSpec& branch, const Means& means);

// The run before its first own step. That of a branch has its parent's weights and statistics, and
// is null if making those was stopped.
std::unique_ptr<train::Run> start_run(const options::RunSpec& run,
                                      const train::Resources& resources, const Means& means);

// Writes the run's complete file again, with these steps recorded too. Returns false if it was
// stopped.
bool record_densely(const options::RunSpec& run, stats::StepRange steps, const Means& means);

}  // namespace depthscope::study
