// What --data names: a text file, a table of documents, or a folder of either.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace depthscope::hub {

// The file itself, or those in the folder and below it by name, without hidden ones. Messages start
// with `origin`.
std::vector<std::filesystem::path> files_of(const std::string& origin,
                                            const std::filesystem::path& path);

// By the name's ending: JSON lines, CSV, TSV or Parquet.
bool is_table(const std::filesystem::path& file);

// The one file that a run reads.
struct Text {
  std::filesystem::path file;
  std::string digest;
};

class Corpus {
 public:
  // Reads every file, unless the cache knows it.
  Corpus(std::string origin, std::filesystem::path path);

  const std::string& digest() const { return digest_; }  // of the files, whatever their names
  bool has_fields() const { return is_table(files_.front()); }
  // A plain file as it is. Anything else is put together by Python, unless the cache has it.
  Text text(const std::string& field) const;

 private:
  bool is_plain() const { return files_.front() == path_ && !has_fields(); }
  std::string scan() const;

  std::string origin_;
  std::filesystem::path path_;
  std::vector<std::filesystem::path> files_;
  std::string digest_;
};

}  // namespace depthscope::hub
