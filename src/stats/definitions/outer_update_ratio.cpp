#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition outer_update_ratio() {
  return define<ByOuterPart<UpdateRatio, Change>, Reads::changes>(
      Axes::step, Tier::all,
      {{"embedding_update_ratio",
        "L2 norm of the last update of all parameters before the first block over their norm "
        "before it"},
       {"final_norm_update_ratio",
        "L2 norm of the last update of the parameters between the last block and the output layer "
        "over their norm before it"},
       {"head_update_ratio",
        "L2 norm of the last update of the output layer's parameters over their norm before it"}});
}

}  // namespace depthscope::stats
