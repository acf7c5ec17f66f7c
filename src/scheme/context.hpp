// All that a scheme can know of a run, and the places at which its formulas are evaluated there.
#pragma once

#include <compare>
#include <vector>

#include "scheme/place.hpp"

namespace depthscope::scheme {

struct StackShape {
  Stack stack = Stack::decoder;
  int64_t blocks = 1;
  int64_t unique_blocks = 1;    // block l has the weights of block l mod this
  std::vector<Kind> sublayers;  // of each block

  auto operator<=>(const StackShape&) const =
      default;  // NOLINT(modernize-use-nullptr): false alarm
};

struct Context {
  std::vector<StackShape> stacks;  // an encoder comes before a decoder
  int64_t width = 64;
  int64_t ffn = 256;
  int64_t real_width = 0, real_ffn = 0;  // as in Place
  int64_t steps = 0;                     // t runs from 0 to steps
  bool float32 = false;                  // else float64
  double adam_eps = 0;                   // 0 unless Adam makes an update

  auto operator<=>(const Context&) const = default;  // NOLINT(modernize-use-nullptr): false alarm
};

// 0 if there is no such stack.
int64_t blocks_in(const Context& context, Stack stack);

// The sublayers of `block` (from 1) at step 0; none if there is no such stack.
std::vector<Place> places_in(const Context& context, Stack stack, int64_t block);

}  // namespace depthscope::scheme
