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
  // Messages start with `origin`.
  Pretrained(const std::string& origin, const std::filesystem::path& folder,
             const std::string& family_name);

  // Throws an InputError if the tensor is missing, or of another shape or type.
  TensorView view(const Wanted& wanted) const;
  // Throws an InputError if the files hold weights that a model with these tensors would leave out.
  void require_all_of(const std::set<const StoredTensor*>& used) const;

  std::string digest() const { return files_.digest(); }

 private:
  struct Module {
    std::string name;  // with {} for the block
    bool inputs_first, by_head;
    int64_t parts, part;
  };

  const StoredTensor* find(const std::string& name) const;
  bool is_copy_of_embedding(const StoredTensor& tensor) const;

  std::string name_, prefix_;
  Safetensors files_;
  std::map<std::string, Module, std::less<>> modules_;
  std::vector<std::string> unused_;  // endings of names
  double gain_offset_;
};

}  // namespace depthscope::hub
