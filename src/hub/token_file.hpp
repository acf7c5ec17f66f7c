// Token ids in a file: a NumPy array of integers, or the bare 16-bit ids of nanoGPT's .bin.
#pragma once

#include <span>

#include "hub/pinned_file.hpp"

namespace depthscope::hub {

inline constexpr int64_t kMostTokenId = (1 << 20) - 1;

struct TokenLayout {
  int64_t start = 0, count = 0;  // the offset of the first id, and how many there are
  int id_bytes = 2;
  bool is_signed = false;
};

// From the first bytes of a .npy file of `file_bytes`. Throws an InputError that starts with
// `name`.
TokenLayout parse_npy(std::string_view head, int64_t file_bytes, const std::string& name);

class TokenFile : public PinnedFile {
 public:
  // Reads the whole file, unless the cache knows it. Throws an InputError for any bad id.
  TokenFile(const std::string& origin, const std::filesystem::path& path);

  int64_t count() const { return layout_.count; }
  int64_t largest() const { return largest_; }
  // Of the ids, whatever type they are stored in.
  const std::string& ids_digest() const { return digest_; }

  // Allocates nothing. An id that is no token's becomes −1.
  void read_ids(int64_t first, std::span<int32_t> ids) const;

 private:
  std::string scan() const;

  TokenLayout layout_;
  int64_t largest_ = 0;
  std::string digest_;
};

}  // namespace depthscope::hub
