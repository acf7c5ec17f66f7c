// A released model's weights, found by the names that depthscope gives its parameters.
#pragma once

#include <set>

#include "hub/safetensors.hpp"

namespace depthscope::hub {

// A parameter as PyTorch has it. A matrix is [outputs, inputs], a table has a token as each of its
// outputs, and a vector has no inputs.
struct Wanted {
  std::string_view name;  // without its stack and block: "attn.q.weight"
  int64_t block;
  int64_t outputs, inputs;
  int64_t heads;
};

// Where a parameter lies in a stored tensor, which may hold `parts` of them side by side: in turn
// `run` outputs of each.
struct TensorView {
  const StoredTensor* tensor;
  bool inputs_first;  // the tensor is [inputs, outputs]
  int64_t parts, part, run;
  double gain_offset;  // a norm's gain is the stored value plus this

  int64_t stored_output(int64_t output) const {
    return (output / run * parts + part) * run + output % run;
  }
};

class Pretrained {
 public:
  // Messages start with `origin`. `ties` says whether the config ties the head to the embedding.
  Pretrained(const std::string& origin, const std::filesystem::path& folder,
             const std::string& family_name, bool ties);

  // Throws an InputError if the tensor is missing, or of another shape or type.
  TensorView view(const Wanted& wanted) const;
  // Throws an InputError if the files hold weights that a model with these tensors would leave out.
  void require_all_of(const std::set<const StoredTensor*>& used) const;

  // As in transformers, a head that is stored with other values than the embedding is not tied.
  bool is_tied() const { return is_tied_; }
  bool hides_shards() const { return files_.hides_shards(); }
  std::string digest() const;

 private:
  struct Module {
    std::string name;        // with {} for the block
    std::string other_name;  // for a tensor that is not stored under the first
    bool inputs_first, by_head;
    int64_t parts, part;
  };

  const StoredTensor* find(const std::string& name) const;
  [[noreturn]] void refuse_missing(std::string_view module, const std::string& tensor) const;

  std::string name_, prefix_;
  Safetensors files_;
  std::map<std::string, Module, std::less<>> modules_;
  std::vector<std::string> unused_;  // endings of names
  std::map<std::string, const StoredTensor*> by_plain_name_;
  double gain_offset_;
  bool is_tied_;
};

}  // namespace depthscope::hub
