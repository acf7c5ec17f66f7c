// The learning rate over a run.
#pragma once

#include "options/run_options.hpp"

namespace depthscope::train {

// What the schedule makes of the value `peak` in update `number`, counted from 1.
double scheduled(const TrainOptions& options, int64_t number, double peak);

}  // namespace depthscope::train
