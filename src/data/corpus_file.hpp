// A corpus as one run reads it: by bytes or lines, and with the same content from start to end.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/data_file.hpp"

namespace depthscope::data {

class CorpusFile : public DataFile {
 public:
  // Throws DataLost unless the file has the digest `hash`. With none, it must stay as it is now.
  CorpusFile(const std::string& option, const std::filesystem::path& path, std::string hash);

  std::string identity() const;  // equal only for files with the same name and bytes

  // Calls read(), and makes sure that the file did not change before or during it. Throws
  // DataLost if it did. After a change that left the bytes alone, read() is repeated.
  template <class Read>
  void unchanged_during(const Read& read) const {
    do {
      read();
    } while (!has_its_stamp());
  }

 private:
  // Otherwise the file was touched: this takes the new stamp if the bytes are the same, or throws.
  bool has_its_stamp() const;
  void require_hash() const;

  std::string hash_;
  mutable Stamp stamp_;
};

struct Line {
  int64_t length = 0;  // without its LF or CRLF
  bool blank = true;   // nothing but spaces and tabs
};

// Reads on from an offset. Allocates nothing.
class Cursor {
 public:
  Cursor(const CorpusFile& file, int64_t offset) : file_(file), offset_(offset) {}

  int64_t offset() const { return offset_; }
  bool at_end() const { return offset_ >= file_.size(); }

  int32_t byte() {
    if (next_ == filled_) {
      filled_ = file_.read(offset_, buffer_);
      next_ = 0;
    }
    ++offset_;
    return buffer_[next_++];
  }

  // Keeps as much of the line as fits in `head`. At the end of the file, lines are blank.
  Line line(std::span<int32_t> head = {});

 private:
  const CorpusFile& file_;
  int64_t offset_;
  int64_t next_ = 0, filled_ = 0;
  std::array<unsigned char, 8192> buffer_;
};

// The offset after a UTF-8 byte order mark.
int64_t start_of_lines(const CorpusFile& file);

}  // namespace depthscope::data
