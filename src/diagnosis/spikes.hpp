// Loss spikes, as opposed to hard batches.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace depthscope::diagnosis {

// The step at which each spike is first high.
std::vector<int64_t> loss_spikes(std::span<const double> loss);

}  // namespace depthscope::diagnosis
