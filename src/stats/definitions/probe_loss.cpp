#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct ProbeLoss {
  double loss = 0;

  void add(const ValidationLoss& batch) { loss = batch.value; }
  double value() const { return loss; }
};

}  // namespace

Definition probe_loss() {
  return define<ProbeLoss, Reads::validation_loss>(
      Axes::step, Tier::all,
      {{"probe_loss", "loss on one fixed held-out batch, without dropout",
        "Despite its name, training runs record it too."}});
}

}  // namespace depthscope::stats
