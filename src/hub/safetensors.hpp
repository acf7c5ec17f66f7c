// Weights in the safetensors format: eight bytes that give the length of a JSON header, that
// header, and then the tensors' bytes without gaps.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "hub/pinned_file.hpp"

namespace depthscope::hub {

enum class Element { float32, float16, bfloat16, other };

struct StoredTensor {
  std::string name, dtype;  // as the file has them
  Element element = Element::other;
  std::vector<int64_t> shape = {};
  int64_t offset = 0, bytes = 0;  // in the file
  const PinnedFile* file = nullptr;

  int64_t element_bytes() const { return element == Element::float32 ? 4 : 2; }
};

// The tensors of a header that is followed by `data_bytes`, in the order of their offsets, which
// count from there. Throws an InputError that starts with `name`.
std::vector<StoredTensor> parse_header(std::string_view header, int64_t data_bytes,
                                       const std::string& name);

// The tensors of model.safetensors, or of the shards that model.safetensors.index.json lists.
class Safetensors {
 public:
  // Reads each file once, unless the cache knows it. Messages start with `origin`.
  Safetensors(const std::string& origin, const std::filesystem::path& folder);

  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  // Of the tensors' names, types and values, however they are sharded.
  const std::string& digest() const { return digest_; }
  // Whether the two have the same shape and the same values, of whatever type.
  bool are_equal(const StoredTensor& a, const StoredTensor& b) const;
  // Whether the folder also has shards, which are not read.
  bool hides_shards() const { return hides_shards_; }

 private:
  void add_file(const std::string& origin, const std::filesystem::path& path);
  void add_shards(const std::string& origin, const std::filesystem::path& index);
  std::string scan() const;

  std::string digest_;
  bool hides_shards_ = false;
  std::deque<PinnedFile> files_;
  std::map<std::string, StoredTensor> tensors_;
};

}  // namespace depthscope::hub
