#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct MatrixGradNorm {
  double norm = 0;

  void add(const GradientNorm& matrix) { norm = matrix.value; }
  double value() const { return norm; }
};

}  // namespace

Definition matrix_grad_norm() {
  return define<MatrixGradNorm, Reads::gradient_norms>(
      Axes::step_layer_matrix, Tier::basic,
      {{"matrix_grad_norm", "Frobenius norm of the weight matrix's gradient"}});
}

}  // namespace depthscope::stats
