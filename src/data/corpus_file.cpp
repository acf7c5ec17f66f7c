#include "data/corpus_file.hpp"

#include <fmt/format.h>

#include <utility>

#include "base/error.hpp"

namespace depthscope::data {

CorpusFile::CorpusFile(const std::string& option, const std::filesystem::path& path,
                       std::string hash)
    : DataFile(option, path), hash_(std::move(hash)), stamp_(stamp()) {
  if (!hash_.empty()) require_hash();
}

std::string CorpusFile::identity() const {
  return fmt::format("{} {}", name(), hash_.empty() ? digest() : hash_);
}

bool CorpusFile::has_its_stamp() const {
  const Stamp now = stamp();
  if (now == stamp_) return true;
  require_hash();
  stamp_ = now;
  return false;
}

void CorpusFile::require_hash() const {
  if (!hash_.empty() && stamp().size == size() && digest() == hash_) return;
  throw DataLost(name() + " has changed since the study began");
}

Line Cursor::line(std::span<int32_t> head) {
  Line line;
  for (int64_t i = 0; !at_end(); ++i) {
    const int32_t c = byte();
    if (c == '\n') break;
    if (i < std::ssize(head)) head[i] = c;
    if (c == '\r') continue;  // counts only if more follows
    line.length = i + 1;
    line.blank = line.blank && (c == ' ' || c == '\t');
  }
  return line;
}

int64_t start_of_lines(const CorpusFile& file) {
  std::string mark;
  for (Cursor cursor(file, 0); mark.size() < 3 && !cursor.at_end();) {
    mark += static_cast<char>(cursor.byte());
  }
  return mark == "\xEF\xBB\xBF" ? 3 : 0;
}

}  // namespace depthscope::data
