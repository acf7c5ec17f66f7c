#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct OutputMaxLogit {
  double largest = -std::numeric_limits<double>::infinity();
  int64_t count = 0;

  template <class T>
  void add(const Output<T>& output) {
    for (const T logit : std::span(output.logits.data, output.logits.size()))
      largest = larger(largest, logit);
    count += output.logits.size();
  }
  void merge(const OutputMaxLogit& later) {
    largest = larger(largest, later.largest);
    count += later.count;
  }
  double value() const { return count > 0 ? largest : std::nan(""); }
};

}  // namespace

Definition output_max_logit() {
  return define<OutputMaxLogit, Reads::output>(
      Axes::step, Tier::all,
      {{"output_max_logit", "largest logit of the output layer on the training batch"}});
}

}  // namespace depthscope::stats
