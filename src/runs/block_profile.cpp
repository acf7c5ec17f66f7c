#include "runs/block_profile.hpp"

#include <algorithm>
#include <numeric>

#include "base/estimate.hpp"

namespace depthscope::runs {

BlockProfile read_block_profile(const Recording& recording) {
  const Stack& stack = recording.stacks().back();
  // reduce(the block's values, the layer of the first)
  const auto by_block = [&](const char* stat, const auto& reduce) {
    const std::vector<double> row = recording.row(stat, 0);
    std::vector<double> values(row.empty() ? 0 : stack.blocks);
    for (int64_t block = 0; block < std::ssize(values); ++block) {
      const int64_t first = stack.first_layer + block * stack.layers_per_block;
      values[block] = reduce(std::span(row).subspan(first, stack.layers_per_block), first);
    }
    return values;
  };
  using Values = std::span<const double>;
  const auto last = [](Values values, int64_t /*first*/) { return values.back(); };
  const std::vector<double> features = recording.row("stream_max_feature", 0);
  return {by_block("stream_max_abs",
                   [](Values values, int64_t /*first*/) { return std::ranges::max(values); }),
          by_block("stream_max_abs",
                   [&](Values values, int64_t first) {
                     const int64_t at = std::ranges::max_element(values) - values.begin();
                     return features.empty() ? kNone : features[first + at];
                   }),
          by_block("robust_variance", last),
          by_block("angular_distance",
                   [](Values values, int64_t /*first*/) {
                     return std::accumulate(values.begin(), values.end(), 0.0);
                   }),
          by_block("skip_loss", last),
          by_block("attention_sink", [](Values values, int64_t /*first*/) { return values[0]; })};
}

}  // namespace depthscope::runs
