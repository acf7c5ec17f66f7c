#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct StepValues {
  Step step{};

  void add(const Step& whole) { step = whole; }
  std::array<double, 3> value() const {
    return {step.loss, step.gradient_norm, step.learning_rate};
  }
};

}  // namespace

Definition training_step() {
  return define<StepValues, Reads::step>(
      Axes::train_step, Tier::basic,
      {{"loss", "training loss of batch s on the weights after s updates"},
       {"grad_norm",
        "L2 norm of the gradient over all parameters, frozen ones too, before clipping"},
       {"step_lr", "learning rate of the update that follows", "It is NaN at the last step."}});
}

}  // namespace depthscope::stats
