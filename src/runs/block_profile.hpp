// What step 0 shows of each block of a released architecture.
#pragma once

#include <vector>

#include "runs/recording.hpp"

namespace depthscope::runs {

// Each has a value for every block, or none if the run did not record it.
struct BlockProfile {
  std::vector<double> max_abs, max_feature;  // over the block's sublayers
  std::vector<double> robust_variance;       // of its output
  std::vector<double> turn;                  // the sum of its sublayers' angular_distance
  std::vector<double> skip_loss;
  std::vector<double> attention_sink;
};

BlockProfile read_block_profile(const Recording& recording);

}  // namespace depthscope::runs
