#include <numbers>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct AngularDistance {
  double angles = 0, count = 0;

  template <class T>
  void add(const Tokens<T>& tokens) {
    const Matrix<T>& output = tokens.output;
    angles += output.kernels->angle_sum(output.rows, output.cols, tokens.input.data, output.data);
    count += double(output.rows);
  }
  void merge(const AngularDistance& later) {
    angles += later.angles;
    count += later.count;
  }
  double value() const { return angles / count / std::numbers::pi; }
};

}  // namespace

Definition angular_distance() {
  return define<AngularDistance, Reads::tokens>(
      Axes::step_layer, Tier::all,
      {{"angular_distance",
        "mean over tokens of the angle between the sublayer's input and output, over pi",
        "It is near 0 if the sublayer changes little, and 0.5 if its output is orthogonal to its "
        "input."}});
}

}  // namespace depthscope::stats
