#include "stats/relative_distance.hpp"

namespace depthscope::stats {

Definition grad_rounding_error() {
  return define<RelativeDistance, Reads::gradient_beside_float32>(
             Axes::step_layer, Tier::by_name,
             {{"grad_rounding_error",
               "relative L2 distance of the gradient at the sublayer's output from a float32 "
               "pass"}})
      .in_group("rounding");
}

}  // namespace depthscope::stats
