#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition update_ratio() {
  return define<UpdateRatio, Reads::changes>(
      Axes::step_layer, Tier::all,
      {{"update_ratio",
        "L2 norm of the last update of the sublayer's weight matrices over their norm before it"}});
}

}  // namespace depthscope::stats
