// How a run ended.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace depthscope::train {

inline constexpr int64_t kStepsToJudge = 20;
inline constexpr int64_t kEvalBatches = 16;

// The first place with a value that is not finite.
struct Failure {
  int64_t step = -1;
  int64_t layer = -1;  // also for the embedding, the final rule and the head
  const char* pass = "";

  explicit operator bool() const { return step >= 0; }
};

// The mean over the last tenth of the steps, or at least the last step. `losses` is [steps + 1].
double final_loss_of(std::span<const double> losses);

// Of a run that stayed finite.
std::string verdict_of(std::span<const double> losses, double baseline_loss);

}  // namespace depthscope::train
