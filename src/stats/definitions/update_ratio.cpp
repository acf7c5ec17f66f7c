#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct UpdateRatio {
  double old_squares = 0, change_squares = 0;

  void add(const Change& change) {
    old_squares += change.old_squares;
    change_squares += change.change_squares;
  }
  double value() const { return std::sqrt(change_squares / old_squares); }
};

}  // namespace

Definition update_ratio() {
  return define<UpdateRatio, Reads::changes>(
      Axes::step_layer, Tier::all,
      {{"update_ratio",
        "L2 norm of the last update of the sublayer's weight matrices over their norm before it"}});
}

}  // namespace depthscope::stats
