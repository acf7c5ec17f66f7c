// What 16-bit arithmetic did to a run. What a file did not record is none.
#pragma once

#include <string>
#include <vector>

#include "report/estimate.hpp"
#include "report/quantity.hpp"

namespace depthscope::report {

// A block, as a message names it, and as a number on the axis of all blocks.
struct BlockPlace {
  std::string name = {};
  double number = kNone;

  explicit operator bool() const { return !name.empty(); }
};

struct RoundingSigns {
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
  bool has_fixed_scale = false;
  int64_t updates = 0, skipped_updates = 0;
  bool keeps_overflowing = false;  // in most steps of the second half

  bool is_float16() const { return precision.starts_with("fp16"); }
};

RoundingSigns read_rounding_signs(const Recording& recording);

// A clause for each sign that is strong enough to warn of.
std::vector<std::string> rounding_warnings(const RoundingSigns& signs);

}  // namespace depthscope::report
