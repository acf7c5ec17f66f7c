#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct LearnedMean {
  Moments moments;

  template <class T>
  void add(const Weights<T>& weights) {
    moments.merge(weights.values.moments());
  }
  void merge(const LearnedMean& later) { moments.merge(later.moments); }
  double value() const { return moments.mean(); }
};

}  // namespace

Definition learned() {
  return define<LearnedMean, Reads::weights>(
      Axes::step_layer_learned, Tier::all,
      {{"learned", "mean of the entries of a learned value of the scheme",
        "Each has a dataset of its own, such as learned_lambda in `layerscale`. A value that only "
        "`final` reads is shown at the last sublayer."}});
}

}  // namespace depthscope::stats
