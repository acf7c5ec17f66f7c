#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct DeadShare {
  static constexpr double kTokensToDie = 500;
  double share = NAN;

  void add(const ExpertUse& use) {
    if (use.fair_share_so_far < kTokensToDie) return;
    const auto is_dead = [](double missed) { return missed >= kTokensToDie; };
    share = double(std::ranges::count_if(use.missed, is_dead)) / double(use.missed.size());
  }
  double value() const { return share; }
};

}  // namespace

Definition expert_dead_share() {
  return define<DeadShare, Reads::expert_use>(
             Axes::step_layer, Tier::all,
             {{"expert_dead_share",
               "share of the experts without a token in the steps in which an even load would have "
               "given each 500",
               "It is NaN until the run has seen that many tokens. A watched run counts only the "
               "steps that it measures."}})
      .only_with(Needs::experts)
      .taking([](const Sizes& /*sizes*/) { return 0.0; });
}

}  // namespace depthscope::stats
