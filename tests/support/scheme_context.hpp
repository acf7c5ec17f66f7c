#pragma once

#include "scheme/context.hpp"

namespace depthscope::testing {

// A Transformer's stacks, each of which is left out if it has 0 blocks.
inline scheme::Context transformer(int64_t encoder_blocks, int64_t decoder_blocks,
                                   int64_t steps = 0) {
  using scheme::Kind, scheme::Stack;
  scheme::Context context{.stacks = {}, .steps = steps};
  std::vector<Kind> sublayers{Kind::attn, Kind::ffn};
  if (encoder_blocks > 0) {
    context.stacks.push_back({Stack::encoder, encoder_blocks, encoder_blocks, sublayers});
    sublayers = {Kind::attn, Kind::cross, Kind::ffn};
  }
  if (decoder_blocks > 0)
    context.stacks.push_back({Stack::decoder, decoder_blocks, decoder_blocks, sublayers});
  return context;
}

}  // namespace depthscope::testing
