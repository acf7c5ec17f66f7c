#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition param_grad_norm() {
  return define<JointNorm, Reads::gradient_norms>(
      Axes::step_layer, Tier::basic,
      {{"param_grad_norm",
        "L2 norm of the gradient over the sublayer's parameters, its norms' included",
        "In float32 it loses digits behind very large attention logits: it is right to about 2e-3 "
        "in the last blocks of Pythia-70m, as it is in PyTorch."}});
}

}  // namespace depthscope::stats
