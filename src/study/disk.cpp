#include "study/disk.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.hpp"

namespace depthscope::study {

namespace fs = std::filesystem;

double activation_bytes_left(const Job& job, const Folder& folder) {
  double left = job.estimate.activation_bytes;
  if (left == 0) return 0;
  std::error_code error;
  for (const fs::directory_entry& file :
       fs::directory_iterator(folder.activations(*job.run), error)) {
    if (const uintmax_t size = file.file_size(error); !error) left -= double(size);
  }
  return std::max(left, 0.0);
}

std::optional<double> free_bytes(const Folder& folder) {
  std::error_code error;
  fs::path existing = fs::absolute(folder.path(), error);
  while (!fs::exists(existing, error) && existing.has_relative_path())
    existing = existing.parent_path();
  const fs::space_info space = fs::space(existing, error);
  return error ? std::nullopt : std::optional(double(space.available));
}

void require_disk_space(const std::vector<Job>& jobs, const Folder& folder) {
  double needed = 0;
  for (const Job& job : jobs) needed += activation_bytes_left(job, folder);
  const double available = free_bytes(folder).value_or(needed);
  if (needed <= available) return;
  throw InputError(fmt::format(
      "--save-activations would write {}, but the disk of '{}' has {} free; save fewer with "
      "--activation-layers or --activation-steps, or choose another --out",
      disk_size_text(needed), folder.path().string(), disk_size_text(available)));
}

std::string disk_size_text(double bytes) {
  constexpr double kTiB = 0x1p40;
  return bytes < kTiB ? size_text(static_cast<int64_t>(bytes))
                      : fmt::format("{:.1f}T", bytes / kTiB);
}

}  // namespace depthscope::study
