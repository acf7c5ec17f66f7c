// Finds where the step in progress stopped being finite, from its `basic` statistics.
#pragma once

#include <optional>

#include "train/history.hpp"

namespace depthscope::train {

// The first place with a value that is not finite.
struct Failure {
  int64_t step = -1;
  int64_t layer = -1;  // also for the embedding, the final rule and the head
  const char* pass = "";

  explicit operator bool() const { return step >= 0; }
};

// Each gives the first layer, in the order of its pass, with a value that is not finite. If only
// the loss or the total norm is not, the cause lies outside the blocks, and the result is −1.
std::optional<int64_t> forward_failure(const History& history, double loss);
std::optional<int64_t> backward_failure(const History& history, double gradient_norm);

}  // namespace depthscope::train
