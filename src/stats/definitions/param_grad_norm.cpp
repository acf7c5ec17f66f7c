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
        "L2 norm of the gradient over the sublayer's parameters, its norms' included"}});
}

}  // namespace depthscope::stats
