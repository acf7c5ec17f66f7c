#include "stats/parameter_sums.hpp"

namespace depthscope::stats {

Definition matrix_grad_norm() {
  return define<JointNorm, Reads::gradient_norms>(
      Axes::step_layer_matrix, Tier::basic,
      {{"matrix_grad_norm", "Frobenius norm of the weight matrix's gradient",
        "In float32, those of q and k are noise once token_similarity is within about 1e-6 of "
        "1."}});
}

}  // namespace depthscope::stats
