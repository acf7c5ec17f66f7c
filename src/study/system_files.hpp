// What Linux says of the machine and the process, in /proc and /sys.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace depthscope::study {

// The number after `key` in a file of lines "key number"; with no key, the file's first number.
std::optional<int64_t> number_in(const std::filesystem::path& file, const std::string& key = "");

// The tightest that any cgroup sets, from the process's own up to the root, in version 1 or 2.
struct CgroupLimits {
  std::optional<int64_t> free_bytes;
  std::optional<int64_t> processors;  // the quota of CPU time, rounded up
};

// `root` holds proc/ and sys/.
CgroupLimits cgroup_limits(const std::filesystem::path& root = "/");

}  // namespace depthscope::study
