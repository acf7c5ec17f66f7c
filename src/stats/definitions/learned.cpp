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
      {{"learned", "mean over features of this learned value of the scheme"}});
}

}  // namespace depthscope::stats
