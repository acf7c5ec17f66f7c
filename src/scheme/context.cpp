#include "scheme/context.hpp"

#include <algorithm>

namespace depthscope::scheme {

int64_t blocks_in(const Context& context, Stack stack) {
  const auto shape = std::ranges::find(context.stacks, stack, &StackShape::stack);
  return shape != context.stacks.end() ? shape->blocks : 0;
}

std::vector<Place> places_in(const Context& context, Stack stack, int64_t block) {
  const auto shape = std::ranges::find(context.stacks, stack, &StackShape::stack);
  if (shape == context.stacks.end()) return {};
  const int64_t per_block = std::ssize(shape->sublayers);
  std::vector<Place> places;
  places.reserve(per_block);
  for (const Kind kind : shape->sublayers) {
    places.push_back({.stack = stack,
                      .kind = kind,
                      .blocks = shape->blocks,
                      .sublayers = shape->blocks * per_block,
                      .block = block,
                      .sublayer = (block - 1) * per_block + std::ssize(places) + 1,
                      .encoder_blocks = blocks_in(context, Stack::encoder),
                      .decoder_blocks = blocks_in(context, Stack::decoder),
                      .width = context.width,
                      .ffn = context.ffn,
                      .real_width = context.real_width,
                      .real_ffn = context.real_ffn,
                      .loops = double(shape->blocks) / double(shape->unique_blocks)});
  }
  return places;
}

}  // namespace depthscope::scheme
