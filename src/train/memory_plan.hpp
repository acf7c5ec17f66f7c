#pragma once

#include <optional>

#include "model/model.hpp"

namespace depthscope::train {

struct MemoryPlan {
  autodiff::ChainPlan chain;
  int64_t bytes = 0;                                            // the chain's and everything else
  std::optional<autodiff::ChainPlan> reference = std::nullopt;  // of the Float32Reference
};

// The fastest way to run within the budget, or else the smallest.
template <class T>
MemoryPlan plan_memory(const RunOptions& options, const model::Model<T>& model,
                       int64_t budget_bytes, int threads);

}  // namespace depthscope::train
