// A tokenizer.json, and the ids that it gives a text.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "hub/corpus.hpp"
#include "hub/token_file.hpp"

namespace depthscope::hub {

// The ids that a run reads.
struct Tokens {
  std::shared_ptr<const TokenFile> file;
  // The special tokens that a tokenizer puts before and after a sequence, such as [CLS] and [SEP].
  std::vector<int32_t> prefix = {}, suffix = {};
  int64_t vocab = 0;  // the tokenizer's, or else as much as the file needs
  bool has_a = true;  // whether the tokenizer has a token for "a"; see corrected_since()
};

// The id of [MASK] or <mask> in a tokenizer.json, or else in the vocab.txt or vocab.json beside it.
// This needs no Python. Messages start with `origin`.
std::optional<int32_t> mask_token_in(const std::string& origin, const std::filesystem::path& file);

class Tokenizer {
 public:
  // Messages start with `origin`.
  Tokenizer(std::string origin, std::filesystem::path file);

  const std::string& digest() const { return digest_; }
  // Runs Python, unless the cache has this text's ids. Messages start with its `name`.
  Tokens tokenise(const std::string& name, const Text& text) const;

 private:
  std::string origin_;
  std::filesystem::path file_;
  std::string digest_;
};

}  // namespace depthscope::hub
