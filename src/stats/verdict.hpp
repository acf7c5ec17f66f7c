// What a run's losses say of it. It takes only what every run file has, whatever its age or its
// --stats, so `compare` reaches the verdict that the run did. docs/run-file.md has the
// rules.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace depthscope::stats {

inline constexpr int64_t kStepsToJudge = 20;

inline constexpr int64_t kEvalBatches = 16;  // but for images
// A loss below this share of baseline_loss has learnt something.
inline constexpr double kLearntShare = 0.95;
inline constexpr double kDivergedFactor = 1.5;

struct Losses {
  std::span<const double> training;  // [steps + 1]
  double held_out;                   // over several batches, after the last step
  double baseline;                   // of a model that ignores its input
  double tokens;                     // in a batch
};

// The steps in a tenth of the run, and at least one.
size_t tenth_of(std::span<const double> losses);

// The mean over the last tenth.
double final_loss_of(std::span<const double> losses);

// The standard deviation from batch to batch, late in the run. A trend hardly adds to it.
double batch_noise(std::span<const double> losses);

// Of a run that stayed finite.
std::string verdict_of(const Losses& losses);

}  // namespace depthscope::stats
