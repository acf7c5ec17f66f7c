// A released model's weights, found by the names that depthscope gives its parameters.
#pragma once

#include <functional>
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
  int64_t expert, experts;  // 0 and 1 outside the experts
  // Those of another module of the block, such as "attn.k"; 0 if it has none.
  std::function<int64_t(const std::string& module)> outputs_of;
};

// Where a parameter lies in a stored tensor, which may hold others too: it has `run` outputs from
// `first` on, and again after each `period`.
struct TensorView {
  const StoredTensor* tensor;
  bool inputs_first;   // the tensor is [inputs, outputs]
  int64_t row_length;  // of the tensor as a matrix
  int64_t first, run, period;
  double gain_offset;  // a norm's gain is the stored value plus this

  int64_t stored_output(int64_t output) const {
    return first + output / run * period + output % run;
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
    std::string name;  // with {} for the block, and then for the expert
    bool inputs_first, by_head, is_stacked, is_reshaped;
    int64_t part;
    double gain_offset;

    std::string stem(const Wanted& wanted) const;
  };

  const StoredTensor* find(const std::string& name) const;
  const StoredTensor* find(const Module& module, const Wanted& wanted) const;
  TensorView view_in(const StoredTensor& tensor, const Module& module, const Wanted& wanted) const;
  [[noreturn]] void refuse_missing(std::string_view module, const std::string& tensor) const;

  std::string name_, prefix_;
  Safetensors files_;
  std::map<std::string, std::vector<Module>, std::less<>> modules_;  // in the order to try
  std::vector<std::string> unused_;  // endings of names, or with a final dot their beginnings
  std::map<std::string, const StoredTensor*> by_plain_name_;
  bool is_tied_, is_multimodal_ = false;
};

}  // namespace depthscope::hub
