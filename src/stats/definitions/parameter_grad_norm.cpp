#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition parameter_grad_norm() {
  return define<JointNorm, Reads::gradient_norms>(
             Axes::step_parameter, Tier::by_name,
             {{"parameter_grad_norm",
               "L2 norm of the parameter's gradient, summed over all its uses",
               "`export --table parameters` writes these two, and `compare` does not read them."}})
      .in_group("parameters");
}

}  // namespace depthscope::stats
