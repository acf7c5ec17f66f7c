// A description of a model, complete enough to build it. The model layer reads nothing else.
#pragma once

#include "options/widths.hpp"
#include "scheme/context.hpp"

namespace depthscope {

// What enters the first stack and leaves the head.
enum class Modality {
  tokens,   // an embedding, logits and the cross-entropy
  vectors,  // vectors of the model's width, and the squared error
  patches,  // those of an image, and the cross-entropy of its class
};

// How one block differs from others, apart from its scheme's rule.
struct BlockTraits {
  bool has_other_mixer = false;  // in the place of self-attention
  bool has_experts = false;
  bool slides = false, rotates = false;
  bool gives_values = false;  // to the later blocks, under --value-residual

  auto operator<=>(const BlockTraits&) const = default;
};

// The model that is trained, and what follows from its options and the task. No size is left at 0.
struct Architecture : ModelOptions {
  std::vector<scheme::StackShape> stacks;  // an encoder comes before a decoder
  Modality modality = Modality::tokens;
  int64_t vocab = 0;
  // A probe of a large vocabulary never holds the whole embedding or head.
  bool streams_vocabulary = false;
  Precision precision = Precision::float32;
  // Those of the model that a proxy stands for, and those at which the parametrisation is the
  // standard one. Without a proxy and μP, both are the model's own.
  Widths real = {}, base = {};
  Widths own = {};  // those that it is built with

  // Past this size, the head works on a slice of the vocabulary at a time.
  bool has_large_vocabulary() const { return modality == Modality::tokens && vocab > 4096; }
  bool is_gated() const {
    return activation == Activation::swiglu || activation == Activation::geglu ||
           activation == Activation::geglu_tanh;
  }
  double width_multiplier() const { return double(width) / base.stream; }

  BlockTraits traits_of(int64_t block) const;
  int64_t sublayers() const;  // of all stacks

  // What a scheme can know of the model alone.
  scheme::Context context() const {
    return {stacks, width, ffn, int64_t(real.stream), int64_t(real.ffn)};
  }
};

Architecture architecture_of(const RunOptions& options);

// What a scheme can know of the whole run.
scheme::Context context_of(const RunOptions& options);

}  // namespace depthscope
