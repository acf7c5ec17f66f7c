#include "stats/relative_distance.hpp"

namespace depthscope::stats {

Definition rounding_error() {
  return define<RelativeDistance, Reads::stream_beside_float32>(
             Axes::step_layer, Tier::by_name,
             {{"rounding_error",
               "relative L2 distance of the sublayer's output from a float32 pass"}})
      .in_group("rounding");
}

}  // namespace depthscope::stats
