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
      {{"loss_scale", "factor by which the loss was multiplied for the backward pass"},
       {"update_skipped",
        "1 if the scaled gradient overflowed, so that no update follows, else 0"}});
}

}  // namespace depthscope::stats
