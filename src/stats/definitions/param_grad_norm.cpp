#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct ParamGradNorm {
  double norm = 0;

  void add(const GradientNorm& parameter) { norm = std::hypot(norm, parameter.value); }
  double value() const { return norm; }
};

}  // namespace

Definition param_grad_norm() {
  return define<ParamGradNorm, Reads::gradient_norms>(
      Axes::step_layer, Tier::basic,
      {{"param_grad_norm",
        "L2 norm of the gradient over the sublayer's parameters, its norms' included",
        "In float32 it loses digits behind very large attention logits: it is right to about 2e-3 "
        "in the last blocks of Pythia-70m, as it is in PyTorch."}});
}

}  // namespace depthscope::stats
