#pragma once

#include "model/model.hpp"

namespace depthscope::train {

struct MemoryPlan {
  autodiff::ChainPlan chain;
  int64_t bytes = 0;  // the chain's and everything else
};

// The fastest way to run within the budget, or else the smallest.
template <class T>
MemoryPlan plan_memory(const RunOptions& options, const model::Model<T>& model,
                       int64_t budget_bytes, int threads);

}  // namespace depthscope::train
