// Where a file has its token ids, and in what type: by its header, its index, or its first ids.
#pragma once

#include "hub/pinned_file.hpp"

namespace depthscope::hub {

inline constexpr int64_t kMostTokenId = (1 << 20) - 1;

struct TokenLayout {
  int64_t start = 0, count = 0;  // the offset of the first id, and how many there are
  int id_bytes = 2;
  bool is_signed = false;
  int64_t row_length = 0;  // of an array with several axes
};

// `id_bytes` is the user's word on a file without a header, or 0. Throws an InputError for a file
// that holds no ids, or whose type cannot be told.
TokenLayout layout_of(const PinnedFile& file, const std::filesystem::path& path, int id_bytes);

}  // namespace depthscope::hub
