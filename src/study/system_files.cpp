#include "study/system_files.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/names.hpp"

namespace depthscope::study {
namespace {

namespace fs = std::filesystem;

void lower(std::optional<int64_t>& limit, int64_t value) {
  limit = std::min(limit.value_or(value), value);
}

// Past memory.high the process is slowed to a crawl, so that is a limit too. The page cache gives
// way, and so does not count as used, except for its part in tmpfs ("shmem").
void add_memory_limits(const fs::path& group, CgroupLimits& limits) {
  const auto used = [&](const char* key) {
    return number_in(group / "memory.stat", key).value_or(0);
  };
  for (const char* file : {"memory.max", "memory.high"}) {
    if (const auto most = number_in(group / file)) {
      lower(limits.free_bytes, *most - used("anon") - used("shmem"));
    }
  }
  if (const auto most = number_in(group / "memory.limit_in_bytes")) {
    lower(limits.free_bytes, *most - used("total_rss") - used("total_shmem"));
  }
}

// Without a quota, cpu.max starts with "max", and cpu.cfs_quota_us holds -1.
void add_processor_limit(const fs::path& group, CgroupLimits& limits) {
  int64_t quota = number_in(group / "cpu.cfs_quota_us").value_or(0);
  int64_t period = number_in(group / "cpu.cfs_period_us").value_or(0);
  std::ifstream(group / "cpu.max") >> quota >> period;
  if (quota > 0 && period > 0) lower(limits.processors, (quota + period - 1) / period);
}

// A mount may list its controllers in another order than /proc/self/cgroup does.
fs::path mount_of(const fs::path& mounts, const std::string& controllers) {
  std::error_code unreadable;
  for (const fs::directory_entry& entry : fs::directory_iterator(mounts, unreadable)) {
    if (std::ranges::is_permutation(comma_list(entry.path().filename().string()),
                                    comma_list(controllers))) {
      return entry.path();
    }
  }
  return mounts / controllers;
}

}  // namespace

std::optional<int64_t> number_in(const fs::path& file, const std::string& key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    std::istringstream words(line);
    std::string word;
    int64_t number = 0;
    if ((key.empty() || (words >> word && word == key)) && words >> number) return number;
  }
  return std::nullopt;
}

CgroupLimits cgroup_limits(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream in(root / "proc/self/cgroup");
  // A line is "number:controllers:group". Version 1 has a mount for each list of controllers;
  // version 2 has an empty list.
  for (std::string number, controllers, own; std::getline(in, number, ':') &&
                                             std::getline(in, controllers, ':') &&
                                             std::getline(in, own);) {
    const fs::path mount = mount_of(root / "sys/fs/cgroup", controllers);
    for (fs::path group = fs::path(own).relative_path();; group = group.parent_path()) {
      add_memory_limits(mount / group, limits);
      add_processor_limit(mount / group, limits);
      if (group.empty()) break;
    }
  }
  return limits;
}

}  // namespace depthscope::study
