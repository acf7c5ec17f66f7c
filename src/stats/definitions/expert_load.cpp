#include <numeric>

#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct LoadSpread {
  std::array<double, 4> values{};

  void add(const ExpertUse& use) {
    const auto experts = double(use.loads.size());
    const double total = std::accumulate(use.loads.begin(), use.loads.end(), 0.0);
    double entropy = 0;
    for (const double load : use.loads) {
      if (load > 0) entropy -= load / total * std::log(load / total);
    }
    const double most = std::log(std::min(experts, total)), least = std::log(use.top_k);
    values = {std::ranges::max(use.loads) * experts / total - 1,
              double(std::ranges::count(use.loads, 0)) / experts, entropy,
              most > least ? (most - entropy) / (most - least) : NAN};
  }
  auto value() const { return values; }
};

}  // namespace

Definition expert_load() {
  return define<LoadSpread, Reads::expert_use>(
             Axes::step_layer, Tier::all,
             {{"expert_max_violation",
               "largest load of an expert over the mean load, less 1 (MaxVio)",
               "An expert's load is the number of the batch's tokens that it gets. A small batch "
               "inflates this value."},
              {"expert_idle_share", "share of the experts that get no token of the batch"},
              {"expert_load_entropy", "entropy of the experts' shares of the load, in nats"},
              {"router_collapse",
               "concentration of the load, from 0 if it is even to 1 if all tokens go to the same "
               "experts",
               "It is (ln M − H)/(ln M − ln k), where H is expert_load_entropy, k is --top-k, and "
               "M is the number of experts, or k times that of the tokens if that is less."}})
      .only_with(Needs::experts)
      .taking([](const Sizes& /*sizes*/) { return 0.0; });
}

}  // namespace depthscope::stats
