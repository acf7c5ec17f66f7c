// Token ids in a file, or in the files of a folder one after the other.
#pragma once

#include <deque>
#include <span>

#include "hub/token_layout.hpp"

namespace depthscope::hub {

class TokenFile {
 public:
  // Reads all the ids, unless the cache knows them. Throws an InputError for any bad one.
  // `id_bytes` is as for layout_of().
  TokenFile(const std::string& origin, const std::filesystem::path& path, int id_bytes = 0);

  const std::string& name() const { return name_; }  // "--tokens 'path'"
  int64_t count() const { return count_; }
  int64_t largest() const { return largest_; }
  // Of the ids, whatever types and files they are stored in.
  const std::string& ids_digest() const { return digest_; }

  bool has_rows() const;  // whether any file is an array with several axes
  // Of the row that starts at this id; 0 in a file without rows.
  int64_t row_length(int64_t first) const { return shard_at(first).layout.row_length; }
  int64_t end_of_file(int64_t index) const;  // of that which holds this id

  // Allocates nothing. Throws DataLost if a file has changed.
  void read_ids(int64_t first, std::span<int32_t> ids) const;

 private:
  struct Shard {
    Shard(const std::string& origin, const std::filesystem::path& path, int id_bytes,
          int64_t before)
        : file(origin, path), layout(layout_of(file, path, id_bytes)), first(before) {}
    // An id that is no token's becomes −1.
    void read(int64_t index, std::span<int32_t> ids) const;

    PinnedFile file;
    TokenLayout layout;
    int64_t first;  // the number of ids in earlier shards
  };

  const Shard& shard_at(int64_t index) const;
  void read(int64_t first, std::span<int32_t> ids, bool verifies) const;
  // The digest and the largest id, or else a message that names a bad id.
  std::pair<std::string, bool> scan() const;

  std::string name_;
  std::deque<Shard> shards_;
  int64_t count_ = 0, largest_ = 0;
  std::string digest_;
};

}  // namespace depthscope::hub
