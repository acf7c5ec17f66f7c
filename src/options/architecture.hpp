// A description of a model, complete enough to build it. The model layer reads nothing else.
#pragma once

#include "options/run_options.hpp"
#include "scheme/context.hpp"

namespace depthscope {

// What enters the first stack and leaves the head.
enum class Modality {
  tokens,   // an embedding, logits and the cross-entropy
  vectors,  // vectors of the model's width, and the squared error
};

// The model's options, and what follows from them and from the task.
struct Architecture : ModelOptions {
  std::vector<scheme::StackShape> stacks;  // an encoder comes before a decoder
  Modality modality = Modality::tokens;
  int64_t vocab = 0;

  // What a scheme can know of the model alone.
  scheme::Context context() const { return {stacks, width, ffn}; }
};

Architecture architecture_of(const RunOptions& options);

// What a scheme can know of the whole run.
scheme::Context context_of(const RunOptions& options);

}  // namespace depthscope
