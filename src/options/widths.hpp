// The sizes that grow with a model's width, and how a proxy narrows them.
#pragma once

#include "options/run_options.hpp"

namespace depthscope {

// These need not be whole, since the base model of μP is never built.
struct Widths {
  double stream = 0, ffn = 0;
  double queries = 0, keys = 0;  // the features of all heads together
  double head = 0;               // those of one head
  double mixer_keys = 0, mixer_values = 0, mixer_value_size = 0;  // likewise
  double experts = 0;  // their number, which a proxy keeps
  double expert_ffn = 0, shared_expert = 0;

  bool operator==(const Widths&) const = default;
};

Widths widths_of(const ModelOptions& options);

// Those at which --mup-base-width changes nothing. The base model has as many heads, unless their
// size is given.
Widths base_widths_of(const ModelOptions& model);

// The model that is trained. A proxy drops heads and keeps their size, which leaves attention as it
// is. Its sizes are all given.
ModelOptions as_trained(const ModelOptions& options);

}  // namespace depthscope
