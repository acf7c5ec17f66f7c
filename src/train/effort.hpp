// How long a run takes. Its effort is its time on one thread, as the float32 FLOPs that large
// matrix products would do in that time. That is much the same on every machine.
#pragma once

#include "train/memory_plan.hpp"

namespace depthscope::train {

// Of the optimiser's matrix products in one update.
template <class T>
double update_flops(const RunOptions& options, const model::Model<T>& model);

// The forward passes that statistics add to a recorded step, but for those that leave out a block.
template <class T>
int measuring_passes(const RunOptions& options);

template <class T>
double effort_of(const RunOptions& options, const model::Model<T>& model, const MemoryPlan& plan);

}  // namespace depthscope::train
