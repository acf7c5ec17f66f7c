#include "base/data_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <vector>

#include "base/digest.hpp"
#include "base/error.hpp"

namespace depthscope {
namespace {

std::string last_reason() { return std::generic_category().message(errno); }

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

}  // namespace

DataFile::DataFile(const std::string& origin, const std::filesystem::path& path)
    : name_(fmt::format("{} '{}'", origin, path.string())) {
  const auto refusal = [&](const std::string& reason) {
    return InputError(fmt::format("{}: cannot read '{}': {}", origin, path.string(), reason));
  };
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw refusal("it must be a file, not a folder or a pipe");
  }
  descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) throw refusal(last_reason());
  size_ = stamp().size;
}

DataFile::~DataFile() { close(descriptor_); }

int64_t DataFile::read(int64_t offset, std::span<unsigned char> bytes) const {
  ssize_t count = 0;
  do {
    count = pread(descriptor_, bytes.data(), bytes.size(), offset);
  } while (count < 0 && errno == EINTR);
  if (count > 0) return count;
  throw DataLost(name_ + (count == 0 ? " has changed since the study began: it is shorter"
                                     : " can no longer be read: " + last_reason()));
}

DataFile::Stamp DataFile::stamp() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) {
    throw DataLost(name_ + " can no longer be read: " + last_reason());
  }
  return {status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

std::string DataFile::digest() const {
  static std::mutex mutex;
  static std::map<Stamp, std::string> known;
  const std::lock_guard held(mutex);
  const Stamp now = stamp();
  if (const auto found = known.find(now); found != known.end()) return found->second;

  Digest hash;
  std::vector<unsigned char> part(1 << 16);
  for (int64_t offset = 0; offset < now.size;) {
    const std::string_view bytes(reinterpret_cast<const char*>(part.data()), read(offset, part));
    // No text in UTF-8 or an 8-bit encoding has a NUL, and next to all other files do.
    if (const size_t nul = bytes.find('\0'); nul != std::string_view::npos) {
      throw InputError(
          fmt::format("{} is not text: byte {} is NUL. Unpack a compressed file, save UTF-16 as "
                      "UTF-8, and give token ids as --tokens",
                      name_, offset + nul));
    }
    hash.add(bytes);
    offset += std::ssize(bytes);
  }
  return known[now] = hash.hex();
}

}  // namespace depthscope
