// The checkpoints in a study's folder, known by their names alone: a damaged one must not harm the
// runs that it has nothing to do with.
#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "study/folder.hpp"

namespace depthscope::study {

class SavedStates {
 public:
  SavedStates() = default;
  explicit SavedStates(const Folder& folder);

  // Those that may belong to a run that differs from `run` in its steps alone.
  std::vector<std::filesystem::path> candidates(const options::RunSpec& run) const;

 private:
  std::filesystem::path folder_;
  std::set<std::string> names_;  // of their runs
  std::set<int64_t> steps_;      // that the names mention
};

}  // namespace depthscope::study
