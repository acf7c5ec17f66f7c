#include "study/memory.hpp"

#include <fmt/format.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.hpp"
#include "base/names.hpp"
#include "study/system_files.hpp"

namespace depthscope::study {
namespace {

constexpr double kMostBytes = 1e18;
constexpr double kShareOfFree = 0.85;
// What the process comes to hold beyond its size at the start: HDF5's caches and the code that
// runs touch, and for each thread its stack and its heap. The first is measured with HDF5 2.2,
// which takes 2 MiB more than 1.10.
constexpr int64_t kLibraryBytes = 8 * kMiB;
constexpr int64_t kThreadBytes = kMiB / 2;
// For each run, done or not, its job and its place in the queue.
constexpr int64_t kRunBytes = 512;

int64_t own_bytes(const std::string& key) {
  return 1024 * number_in("/proc/self/status", key).value_or(0);
}

int64_t free_bytes() {
  const int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const int64_t available =
      1024 * number_in("/proc/meminfo", "MemAvailable:").value_or(installed / 1024);
  return std::min(available, cgroup_limits().free_bytes.value_or(available));
}

std::optional<int64_t> address_space_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > static_cast<rlim_t>(kMostBytes))
    return {};
  return static_cast<int64_t>(limit.rlim_cur);
}

int64_t thread_stack_bytes() {
  pthread_attr_t defaults;
  size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return static_cast<int64_t>(bytes);
}

}  // namespace

int64_t parse_size(std::string_view typed, const std::string& origin) {
  double number = 0;
  const char* end = std::from_chars(typed.data(), typed.data() + typed.size(), number).ptr;
  const std::string unit = folded(trimmed(typed.substr(end - typed.data())));
  // A small number without a unit is more likely to lack one than to count bytes.
  if (unit.empty() && number >= kMiB && number <= kMostBytes) return static_cast<int64_t>(number);
  const size_t power = unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  if (power != std::string::npos &&
      (unit.size() == 1 || unit.substr(1) == "b" || unit.substr(1) == "ib")) {
    const double bytes = std::ldexp(number, 10 * static_cast<int>(power + 1));
    if (bytes >= 1 && bytes <= kMostBytes) return static_cast<int64_t>(bytes);
  }
  throw InputError(fmt::format("{} is '{}', but must be a size with its unit, such as 600M or 8G",
                               origin, typed));
}

std::string size_text(int64_t bytes) {
  const double mib = static_cast<double>(bytes) / kMiB;
  if (mib < 1e4) return fmt::format("{:.0f}M", std::ceil(mib));
  if (mib < 1e7) return fmt::format("{:.1f}G", std::ceil(mib / 102.4) / 10);
  return fmt::format("{:.1f}T", std::ceil(mib / 1024 / 102.4) / 10);
}

MemoryLimit memory_limit(std::optional<int64_t> asked, int threads, size_t runs) {
  const int64_t resident = own_bytes("VmRSS:");
  const int64_t to_come =
      kLibraryBytes + threads * kThreadBytes + static_cast<int64_t>(runs) * kRunBytes;
  MemoryLimit limit{0, resident + to_come, "--memory"};
  if (asked) {
    limit.cap = *asked;
  } else {
    limit.cap = resident + static_cast<int64_t>(kShareOfFree * static_cast<double>(free_bytes()));
    limit.source = "the free memory";
  }
  if (const auto space = address_space_limit()) {
    // A thread for each run, those that the runs add, and one for progress; and a margin for
    // what runs reserve and never touch.
    const int64_t stacks = (2 * threads - 1) * thread_stack_bytes();
    const int64_t cap = resident + (*space - own_bytes("VmSize:") - stacks) / 10 * 9;
    if (cap < limit.cap) limit = {std::max<int64_t>(cap, 0), limit.overhead, "ulimit -v"};
  }
  return limit;
}

void keep_allocator_tight() {
#ifdef __GLIBC__
  // Left alone, the threshold grows to 32 MiB, and what is freed below it stays resident.
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
  // Deflate takes and frees 256 KiB for each chunk written, which should not be fresh pages each
  // time.
  mallopt(M_TRIM_THRESHOLD, 512 << 10);
  // Each further arena reserves 64 MiB of address space.
  if (address_space_limit()) mallopt(M_ARENA_MAX, 1);
#endif
}

}  // namespace depthscope::study
