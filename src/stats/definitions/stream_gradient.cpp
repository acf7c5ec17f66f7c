#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct StreamGradient {
  Moments moments;

  template <class T>
  void add(const Gradient<T>& gradient) {
    moments.merge(gradient.moments());
  }
  void merge(const StreamGradient& later) { moments.merge(later.moments); }
  std::array<double, 2> value() const { return {moments.norm(), moments.variance()}; }
};

}  // namespace

Definition stream_gradient() {
  return define<StreamGradient, Reads::stream_gradient>(
      Axes::step_layer, Tier::basic,
      {{"stream_grad_norm", "L2 norm of the gradient at the sublayer's output"},
       {"stream_grad_variance", "population variance of the gradient at the sublayer's output"}});
}

}  // namespace depthscope::stats
