#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct SkipLoss {
  double rise = 0;

  void add(const SkippedBlock& block) { rise += block.loss_without - block.loss_with; }
  double value() const { return rise; }
};

}  // namespace

Definition skip_loss() {
  return define<SkipLoss, Reads::skipped_block>(
      Axes::step_layer, Tier::by_name,
      {{"skip_loss", "rise in the loss on the held-out batch when this block is left out",
        "It costs half a forward pass for each block, and all sublayers of a block show the same "
        "value. In a scheme that reads `earlier`, the block stays in place with its branches set "
        "to 0."}});
}

}  // namespace depthscope::stats
