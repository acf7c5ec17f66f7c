#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct ProbeAccuracy {
  double accuracy = 0;

  void add(const ValidationLoss& batch) { accuracy = batch.accuracy; }
  double value() const { return accuracy; }
};

}  // namespace

Definition probe_accuracy() {
  return define<ProbeAccuracy, Reads::validation_loss>(
      Axes::step, Tier::all,
      {{"probe_accuracy", "share of the held-out batch's targets that have the largest logit",
        "A tie counts as wrong. It is NaN for a regression, and for a vocabulary of more than "
        "4,096 tokens."}});
}

}  // namespace depthscope::stats
