// What to change so that a run trains. experiments/calibration follows each piece, and counts how
// often it works.
#pragma once

#include "diagnosis/diagnosis.hpp"

namespace depthscope::diagnosis {

inline constexpr const char* kAdviceText =
    "A slow run gets the expected steps, and at least ten times its own. A run that has failed or "
    "is fading gets Pre-LN if its stream is overwritten more than three times, and otherwise a "
    "quarter of its learning rate, or the usual one if that is lower. A dead run below half the "
    "usual rate gets none. Other advice raises the rate to the usual one, keeps the weights in "
    "float32, or lets the loss scale adapt. It includes --steps where more are needed. If the "
    "study has a healthy run of the same task and depth that differs in at most three options, the "
    "answer points to that run instead.";

struct Advice {
  std::string action = {};  // "lower the learning rate"; empty where we know nothing that works
  std::string flags = {};   // to add to the run's command
};

Advice advise(const Symptoms& run, const Diagnosis& diagnosis);

}  // namespace depthscope::diagnosis
