#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition matrix_update_ratio() {
  return define<UpdateRatio, Reads::changes>(
      Axes::step_layer_matrix, Tier::all,
      {{"matrix_update_ratio",
        "Frobenius norm of the weight matrix's last update over its norm before it"}});
}

}  // namespace depthscope::stats
