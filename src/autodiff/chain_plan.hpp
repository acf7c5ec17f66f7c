// What a chain keeps from its forward pass, and what it computes again.
#pragma once

#include <functional>

#include "autodiff/stage.hpp"

namespace depthscope::autodiff {

struct StageCost {
  Footprint footprint;
  double flops = 0;
  Products products = {};
  double effort = 0;    // see Tape::effort
  double overhead = 0;  // see Tape::count_overhead
};

struct ChainPlan {
  // The input of every stride-th stage is kept. Above 1, the stages between run a third time.
  int64_t stride = 1;
  // Stages from this one on keep their activations; the others run again for the backward pass.
  int64_t first_kept = 0;
  // Bytes: of the kept activations; the most of any one stage; of [rows, width]; of everything.
  int64_t kept = 0;
  Footprint largest;
  int64_t stream = 0;
  int64_t bytes = 0;
  // Those stages keep only their matrix products, and run their other ops again.
  bool products_only = false;
  int64_t bank = 0;  // bytes
  // The offsets in bytes of each published tensor and of its gradient, and then their end.
  std::array<int64_t, 2 * kMaxPublished + 1> published = {};
};

struct ChainBudget {
  int64_t bytes = INT64_MAX;
  // Activations are kept only if computing them again would take this many FLOPs a byte.
  double keep_above = 0;
};

// The fastest plan within the budget, or else the smallest. `element` is sizeof(T).
ChainPlan plan_chain(const ChainShape& shape, int64_t element,
                     const std::function<StageCost(int64_t stage)>& cost,
                     const ChainBudget& budget);

// Sets of streams that a plan holds: the kept inputs, those of one stretch between them, and the
// two that gradients pass back and forth between.
inline int64_t kept_inputs(const ChainShape& shape, int64_t stride) {
  return shape.stages / stride + 1;
}
inline int64_t stream_sets(const ChainShape& shape, int64_t stride) {
  return kept_inputs(shape, stride) + (stride - 1) + 2;
}
// Of all those sets. Streams in 16 bits take half the room, but for the gradients' two sets and two
// more, in which the stage on the tape has its inputs and its outputs.
inline double stream_set_bytes(const ChainShape& shape, int64_t stride, int64_t stream) {
  const auto sets = double(stream_sets(shape, stride));
  return (is_16_bit(shape.formats.activations) ? (sets - 2) / 2 + 4 : sets) *
         double(shape.vectors()) * double(stream);
}

}  // namespace depthscope::autodiff
