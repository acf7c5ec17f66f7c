// The ids of a token file, without the padding at either end of each of its rows.
#pragma once

#include <memory>
#include <vector>

#include "hub/token_file.hpp"

namespace depthscope::data {

class Unpadded {
 public:
  // Without rows, or with a `pad` of −1, these are simply the file's ids. Otherwise a process reads
  // the whole file once.
  Unpadded(const hub::TokenFile& file, int32_t pad);

  int64_t count() const { return blocks_ ? blocks_->back().kept : file_.count(); }
  std::string digest() const;
  void read(int64_t first, std::span<int32_t> ids) const;

 private:
  // The ids before some whole rows, with their padding and without it.
  struct Block {
    int64_t stored, kept;
  };
  // Puts what is kept of the block that starts here in buffer_, and returns its end.
  int64_t read_block(int64_t stored) const;

  const hub::TokenFile& file_;
  int32_t pad_;
  std::shared_ptr<const std::vector<Block>> blocks_;  // and one more for the end; null if none pads
  mutable std::vector<int32_t> buffer_;
};

// The id in which many of the first rows end several times over, or −1.
int32_t likely_padding(const hub::TokenFile& file);

}  // namespace depthscope::data
