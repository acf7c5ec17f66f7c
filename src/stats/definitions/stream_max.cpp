// Finds massive activations: single values far larger than the rest of the stream.
#include <Eigen/Core>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct StreamMax {
  double largest = -1;
  int64_t feature = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    using Row = Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>;
    const Matrix<T>& x = tokens.output;
    if (std::isnan(x.kernels->sum_squares(x.size(), x.data))) return merge({std::nan(""), 0});
    // The position is searched for only in the few tokens that set a new maximum.
    for (int64_t token = 0; token < x.rows; ++token) {
      const T* const row = x.row(token);
      const T top = Row(row, x.cols).abs().maxCoeff();
      if (top < largest) continue;
      merge({top, std::find_if(row, row + x.cols, [&](T v) { return std::abs(v) == top; }) - row});
    }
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
