// Finds massive activations: single values far larger than the rest of the stream.
#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct StreamMax {
  double largest = -1;
  int64_t feature = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    const Matrix<T>& x = tokens.output;
    const auto [size, column] = x.kernels->peak(x.rows, x.cols, x.data);
    merge({size, column});
  }
  // Of equal values, the one in the lowest feature counts.
  void merge(const StreamMax& other) {
    if (other.largest > largest || (other.largest == largest && other.feature < feature))
      feature = other.feature;
    largest = larger(largest, other.largest);
  }
  std::array<double, 2> value() const {
    return {largest, std::isnan(largest) ? largest : double(feature)};
  }
};

}  // namespace

Definition stream_max() {
  return define<StreamMax, Reads::tokens>(
      Axes::step_layer, Tier::all,
      {{"stream_max_abs", "largest absolute value of the sublayer's output"},
       {"stream_max_feature", "feature, counted from 0, in which stream_max_abs lies"}});
}

}  // namespace depthscope::stats
