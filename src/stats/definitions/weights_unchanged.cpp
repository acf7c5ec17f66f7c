#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct WeightsUnchanged {
  double unchanged = 0, count = 0;

  void add(const Change& change) {
    unchanged += double(change.unchanged);
    count += double(change.count);
  }
  double value() const { return unchanged / count; }
};

}  // namespace

Definition weights_unchanged() {
  return define<WeightsUnchanged, Reads::changes>(
             Axes::step_layer, Tier::by_name,
             {{"weights_unchanged",
               "share of the sublayer's matrix weights that the last update left unchanged",
               "This matters under `bf16-true`."}})
      .in_group("rounding");
}

}  // namespace depthscope::stats
