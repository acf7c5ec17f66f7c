#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct SkipLoss {
  double rise = 0;

  void add(const SkippedBlock& block) { rise = block.loss_without - block.loss_with; }
  double value() const { return rise; }
};

}  // namespace

Definition skip_loss() {
  return define<SkipLoss, Reads::skipped_block>(
      Axes::step_layer, Tier::by_name,
      {{"skip_loss", "loss on the probe batch with this block left out, less the loss with it"}});
}

}  // namespace depthscope::stats
