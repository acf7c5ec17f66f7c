// A file that runs read. It is read a little at a time, never mapped or loaded: it may be
// larger than memory, and must not count towards the process's resident size.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

namespace depthscope {

class DataFile {
 public:
  // `origin` is the option that names it. Throws an InputError if it cannot be opened.
  DataFile(const std::string& origin, const std::filesystem::path& path);
  DataFile(const DataFile&) = delete;
  DataFile& operator=(const DataFile&) = delete;
  ~DataFile();

  const std::string& name() const { return name_; }  // "--data 'path'"
  int64_t size() const { return size_; }             // when it was opened

  // Fills some of `bytes`, at least one, from `offset` < size(); returns how many.
  int64_t read(int64_t offset, std::span<unsigned char> bytes) const;

  // The system's record of the file now. It changes whenever the bytes do, and at times without.
  struct Stamp {
    uint64_t device, inode;
    int64_t size, modified, changed;  // the times in nanoseconds

    auto operator<=>(const Stamp&) const = default;  // NOLINT(modernize-use-nullptr): false alarm
  };
  Stamp stamp() const;

  // Of its bytes now, which a process reads once for each stamp. Throws an InputError unless they
  // are text.
  std::string digest() const;

 private:
  std::string name_;
  int descriptor_ = -1;
  int64_t size_ = 0;
};

}  // namespace depthscope
