#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct StreamMoments {
  Moments stream, branch;

  template <class T>
  void add(const Tokens<T>& tokens) {
    merge({tokens.output.moments(), tokens.branch.moments()});
  }
  void merge(const StreamMoments& later) {
    stream.merge(later.stream);
    branch.merge(later.branch);
  }
  std::array<double, 3> value() const {
    return {stream.mean(), stream.variance(), branch.variance()};
  }
};

}  // namespace

Definition stream_moments() {
  return define<StreamMoments, Reads::tokens>(
      Axes::step_layer, Tier::basic,
      {{"stream_mean", "mean of the sublayer's output",
        "It is rounding noise below about 1e-6 of the standard deviation, as after a LayerNorm."},
       {"stream_variance", "population variance of the sublayer's output"},
       {"branch_variance", "population variance of the branch's output"}});
}

}  // namespace depthscope::stats
