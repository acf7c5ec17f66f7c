#include "hub/pinned_file.hpp"

#include <fmt/format.h>

#include "base/error.hpp"

namespace depthscope::hub {

void PinnedFile::read_all(int64_t offset, int64_t count, void* bytes) const {
  const std::span all(static_cast<unsigned char*>(bytes), count);
  for (int64_t done = 0; done < count;) done += read(offset + done, all.subspan(done));
}

void PinnedFile::require_unchanged() const {
  const std::lock_guard held(mutex_);
  const Stamp now = stamp();
  if (now == verified_) return;
  if (now.size != opened_.size || !is_same_ || !is_same_()) {
    throw DataLost(name() + " has changed since the study began");
  }
  verified_ = now;
}

std::string PinnedFile::text(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  read_all(offset, count, bytes.data());
  return bytes;
}

std::string PinnedFile::version() const {
  return fmt::format("{} {} {} {} {};", opened_.device, opened_.inode, opened_.size,
                     opened_.modified, opened_.changed);
}

}  // namespace depthscope::hub
