#include "stats/relative_distance.hpp"

namespace depthscope::stats {

Definition rounding_error() {
  return define<RelativeDistance, Reads::stream_beside_float32>(
             Axes::step_layer, Tier::by_name,
             {{"rounding_error",
               "relative L2 distance of the sublayer's output from a float32 pass",
               "That pass has the same weights, batch and dropout masks, so the error includes "
               "that of all earlier sublayers. It makes a recorded step take 1.5 to 2 times as "
               "long."}})
      .in_group("rounding");
}

}  // namespace depthscope::stats
