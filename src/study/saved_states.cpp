#include "study/saved_states.hpp"

#include <charconv>

namespace depthscope::study {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepsTag = "_steps";

// 0 if the name does not say.
int64_t steps_in(std::string_view name) {
  int64_t steps = 0;
  if (const size_t tag = name.find(kStepsTag); tag != std::string_view::npos) {
    std::from_chars(name.data() + tag + kStepsTag.size(), name.data() + name.size(), steps);
  }
  return steps;
}

}  // namespace

SavedStates::SavedStates(const Folder& folder) : folder_(folder.path()) {
  std::error_code removed_meanwhile;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, removed_meanwhile)) {
    if (entry.path().extension() != kCheckpointExtension) continue;
    const std::string name = entry.path().stem().string();
    names_.insert(name);
    if (steps_in(name) > 0) steps_.insert(steps_in(name));
  }
}

std::vector<fs::path> SavedStates::candidates(const options::RunSpec& run) const {
  if (names_.empty()) return {};
  std::set<std::string> found;
  for (const int64_t steps : steps_) {
    const std::string name = options::name_with_steps(run, steps);
    if (names_.contains(name)) found.insert(name);
  }
  // A long name leaves out the options that do not fit. If that happens to the steps, the hash at
  // its end is all that differs.
  constexpr int64_t kMostSteps = 100'000'000;
  const std::string longest = options::name_with_steps(run, kMostSteps);
  const std::string readable = longest.substr(0, longest.rfind('-') + 1);
  for (auto name = names_.lower_bound(readable);
       steps_in(longest) == 0 && name != names_.end() && name->starts_with(readable); ++name) {
    found.insert(*name);
  }
  std::vector<fs::path> paths;
  paths.reserve(found.size());
  for (const std::string& name : found) paths.push_back(folder_ / (name + kCheckpointExtension));
  return paths;
}

}  // namespace depthscope::study
