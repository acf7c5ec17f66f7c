// A large file that stays open for a whole study, and must not be written to meanwhile.
#pragma once

#include <functional>
#include <mutex>

#include "base/data_file.hpp"

namespace depthscope::hub {

class PinnedFile : public DataFile {
 public:
  PinnedFile(const std::string& origin, const std::filesystem::path& path)
      : DataFile(origin, path), opened_(stamp()), verified_(opened_) {}

  // A file that was touched, or only linked or replaced, is taken as unchanged if this says so.
  void verify_with(std::function<bool()> has_same_content) {
    is_same_ = std::move(has_same_content);
  }

  // Any thread may call these. They throw DataLost if the file is cut short, or has changed.
  void read_all(int64_t offset, int64_t count, void* bytes) const;
  void require_unchanged() const;
  std::string text(int64_t offset, int64_t count) const;

  // Differs whenever the bytes do. It is the key under which a digest of them is remembered.
  std::string version() const;

 private:
  const Stamp opened_;
  std::function<bool()> is_same_;
  mutable std::mutex mutex_;
  mutable Stamp verified_;
};

}  // namespace depthscope::hub
