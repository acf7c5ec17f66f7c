#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition outer_grad_norm() {
  return define<ByOuterPart<JointNorm, GradientNorm>, Reads::gradient_norms>(
      Axes::step, Tier::basic,
      {{"embedding_grad_norm", "L2 norm of the gradient over all parameters before the first block",
        "A tied output layer counts here."},
       {"final_norm_grad_norm",
        "L2 norm of the gradient over the parameters between the last block and the output layer"},
       {"head_grad_norm", "L2 norm of the gradient over the output layer's parameters",
        "Where no blocks share weights, the squares of these three and of param_grad_norm add up "
        "to that of grad_norm, except in a proxy."}});
}

}  // namespace depthscope::stats
