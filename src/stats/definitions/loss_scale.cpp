#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct ScaleAndOverflow {
  Step step{};

  void add(const Step& whole) { step = whole; }
  std::array<double, 2> value() const { return {step.loss_scale, step.overflowed ? 1.0 : 0.0}; }
};

}  // namespace

Definition loss_scale() {
  return define<ScaleAndOverflow, Reads::step>(
      Axes::train_step, Tier::loss_scaling,
      {{"loss_scale", "factor by which the loss was multiplied for the backward pass",
        "If the gradient overflows at a recorded step, a dynamic scale repeats the step at lower "
        "scales so that the statistics are finite. That does not affect training, and shows here "
        "only in a probe and at the last step. With a fixed scale, that step's gradient statistics "
        "are NaN."},
       {"update_skipped", "1 if the scaled gradient overflowed, so that no update follows, else 0",
        "The grad_norm of such a step is infinite."}});
}

}  // namespace depthscope::stats
