// What 16-bit arithmetic did to a run. What a file did not record is none.
#pragma once

#include <string>
#include <vector>

#include "base/estimate.hpp"
#include "runs/recording.hpp"

namespace depthscope::runs {

// A block, as a message names it, and as a number on the axis of all blocks.
struct BlockPlace {
  std::string name = {};
  double number = kNone;

  explicit operator bool() const { return !name.empty(); }
};

struct Rounding {
  std::string precision = {};  // empty unless it is a 16-bit one
  bool is_measured = false;    // the file has a statistic of rounding

  // These are of the last recorded step.
  double output_error = kNone;        // of the last sublayer
  double gradient_error = kNone;      // at the first sublayer
  double residual_unchanged = kNone;  // the mean over the sublayers, as is the next
  double weights_unchanged = kNone;   // under bf16-true only
  BlockPlace rounded_away_from = {};  // to the end of its stack, on the whole more than half is
  double rounded_away = kNone;        // the mean share there
  BlockPlace underflow_at = {};       // the gradient is 0 here, and in every block before

  // These are of float16.
  BlockPlace overflow_at = {};  // in the forward pass
  double loss_scale = kNone;    // of the last step
  int64_t updates = 0, skipped_updates = 0;

  bool is_float16() const { return precision.starts_with("fp16"); }
};

Rounding read_rounding(const Recording& recording);

}  // namespace depthscope::runs
