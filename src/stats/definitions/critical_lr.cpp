#include "stats/accumulator.hpp"

namespace depthscope::stats {
namespace {

struct CriticalLr {
  CriticalRate rate{};

  void add(const CriticalRate& found) { rate = found; }
  std::array<double, 2> value() const { return {rate.value, rate.in_use / rate.value}; }
};

}  // namespace

Definition critical_lr() {
  return define<CriticalLr, Reads::critical_rate>(
             Axes::step, Tier::by_name,
             {{"critical_lr",
               "learning rate above which the next update would raise the loss of the step's own "
               "batch",
               "It is found to within 2.2% by trying the optimiser's update on a copy of the model "
               "(Kalra et al. 2026, arXiv:2601.16979). It is 0 if the update points uphill. It "
               "costs about ten forward passes, and more than doubles the memory of the weights "
               "and the optimiser."},
              {"lr_to_critical", "ratio of step_lr to critical_lr",
               "Above 1, the update raises the loss of the batch that it was computed from."}})
      .in_group("critical_lr");
}

}  // namespace depthscope::stats
