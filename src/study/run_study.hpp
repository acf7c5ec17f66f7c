// A whole study: checks, then every run that is not complete.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "study/memory.hpp"
#include "study/settings.hpp"

namespace depthscope::study {

// Checks each distinct data set once. Throws an InputError; returns notes for the user.
std::vector<std::string> check_data_sets(const std::vector<options::RunSpec>& runs);

struct Summary {
  std::vector<const options::RunSpec*> complete;  // or given up, of the shard's runs
  size_t runs = 0;                                // in the shard
  size_t failed = 0;
  bool saved_work = false;  // this process completed a run or saved a checkpoint

  std::set<std::filesystem::path> parents() const;  // the files of those of the complete branches
};

// Is told of each run that is done or has failed, and gives the runs that are to follow it. These
// must outlive the Summary. Calls come from any thread, one at a time.
using FollowUp = std::function<std::span<const options::RunSpec>(const options::RunSpec& ended)>;

// Throws before any work if a run cannot fit or the folder cannot be written. After that a run's
// failure is reported and counted, and the others go on. Returns early on a signal. If a run that
// follows cannot fit, it throws once the others have ended.
Summary run_study(std::span<const options::RunSpec> runs, const Settings& settings,
                  const MemoryLimit& memory, const FollowUp& follow_up = nullptr);

}  // namespace depthscope::study
