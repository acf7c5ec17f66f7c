#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct ModelUpdate {
  double squares = 0, count = 0;

  template <class T>
  void add(const Output<T>& output) {
    const Matrix<T>& now = output.head_input;
    for (int64_t i = 0; i < now.size(); ++i) {
      const double change = double(now.data[i]) - double(output.first_head_input[i]);
      squares += change * change;
    }
    count += double(now.size());
  }
  void merge(const ModelUpdate& later) {
    squares += later.squares;
    count += later.count;
  }
  double value() const { return std::sqrt(squares / count); }
};

}  // namespace

Definition model_update() {
  return define<ModelUpdate, Reads::validation_output>(
      Axes::step, Tier::all,
      {{"model_update",
        "RMS change since step 0 of what enters the output layer, on the held-out batch",
        "Its value at step 1 is the first update, which DeepNorm is designed to keep small at any "
        "depth."}});
}

}  // namespace depthscope::stats
