#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition parameter_update_ratio() {
  return define<UpdateRatio, Reads::changes>(
             Axes::step_parameter, Tier::by_name,
             {{"parameter_update_ratio",
               "L2 norm of the parameter's last update over its norm before it",
               "It is infinite at the first update of a bias that starts at 0."}})
      .in_group("parameters");
}

}  // namespace depthscope::stats
