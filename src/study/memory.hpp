// How much memory this process has, and may have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace depthscope::study {

inline constexpr int64_t kMiB = 1 << 20;

// "600M", "8G", "1.5GiB". The InputError starts with `origin`.
int64_t parse_size(std::string_view typed, const std::string& origin);

// Rounded up, in a form that parse_size reads: "612M", "11.3G".
std::string size_text(int64_t bytes);

struct MemoryLimit {
  int64_t cap = 0;       // on the process's peak resident size
  int64_t overhead = 0;  // of that, what the process takes without any run
  std::string source;    // of the cap, for messages

  int64_t for_runs() const { return cap - overhead; }
  // A cap under which a run of that size is accepted. The overhead differs a little from one start
  // of the process to the next.
  int64_t cap_for(int64_t run_bytes) const { return run_bytes + overhead + kMiB; }
};

// The cap is `asked`, or most of what the machine and the process's cgroups have free; and never
// more than `ulimit -v` leaves. Call it once the study is expanded, since that counts as overhead.
MemoryLimit memory_limit(std::optional<int64_t> asked, int threads, size_t runs);

// Has the allocator return a run's memory when the run ends. Call it before any thread starts.
void keep_allocator_tight();

}  // namespace depthscope::study
