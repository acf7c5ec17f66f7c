// A tokenizer.json, and the ids that it gives a text.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hub/token_file.hpp"

namespace depthscope::hub {

// The ids that a run reads.
struct Tokens {
  std::shared_ptr<const TokenFile> file;
  // The special tokens that a tokenizer puts before and after a sequence, such as [CLS] and [SEP].
  std::vector<int32_t> prefix = {}, suffix = {};
  int64_t vocab = 0;  // the tokenizer's, or else as much as the file needs
};

class Tokenizer {
 public:
  // Messages start with `origin`.
  Tokenizer(std::string origin, std::filesystem::path file);

  const std::string& digest() const { return digest_; }
  // The id of [MASK] or <mask>. This needs no Python.
  std::optional<int32_t> mask() const;
  // Runs Python, unless the cache has this text's ids.
  Tokens tokenise(const std::filesystem::path& text, const std::string& text_digest) const;

 private:
  std::string origin_;
  std::filesystem::path file_;
  std::string digest_;
};

}  // namespace depthscope::hub
