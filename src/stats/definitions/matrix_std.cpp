#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct MatrixStd {
  Moments moments;

  template <class T>
  void add(const Weights<T>& weights) {
    moments.merge(weights.values.moments());
  }
  void merge(const MatrixStd& later) { moments.merge(later.moments); }
  double value() const { return std::sqrt(moments.variance()); }
};

}  // namespace

Definition matrix_std() {
  return define<MatrixStd, Reads::weights>(
      Axes::step_layer_matrix, Tier::all,
      {{"matrix_std", "population standard deviation of the weight matrix"}});
}

}  // namespace depthscope::stats
