// Whether depth pays.
#include "compare/gains.hpp"

#include <algorithm>
#include <cmath>

#include "base/brief.hpp"
#include "base/names.hpp"
#include "compare/answer/answer.hpp"
#include "render/shown.hpp"

namespace depthscope::compare {
namespace {

constexpr size_t kMostDescribed = 3;
// With one seed, a gain counts only beyond this share of the no-context loss.
constexpr double kLargeGain = 0.05;

// Only a model that no model without blocks could match shows anything about blocks.
bool uses_its_blocks(const Group* group) {
  return group->health() == Health::healthy &&
         !(group->trial().loss >= group->first().number("one_token_loss"));
}

struct Payoff {
  const Group* shallowest;

  const Group* best = nullptr;  // the deepest that is clearly below all shallower ones
  bool has_intervals = false;

  explicit Payoff(const Ladder& ladder) : shallowest(ladder.front()) {
    const Group* lowest_loss = shallowest;
    for (const Group* group : std::span(ladder).subspan(1)) {
      const Estimate gain = gain_per_doubling(*lowest_loss, *group);
      has_intervals |= gain.count > 1;
      if (!uses_its_blocks(group)) continue;
      const double fall = lowest_loss->trial().loss - group->trial().loss;
      if (gain.count > 1 ? gain.low > 0
                         : fall > kLargeGain * group->first().number("baseline_loss"))
        best = group;
      if (gain.mean > 0) lowest_loss = group;
    }
  }
};

std::string equal_size_text(const Group& deep, const std::vector<Group>& groups) {
  const auto [depth, gain] = at_equal_size(deep, groups);
  if (std::isnan(depth)) return "";
  const double sign = gain.mean < 0 ? -1 : 1;
  return sentence("With as many parameters in {}, the loss is {} by {}{}.",
                  counted(int64_t(depth), "wider block"), sign > 0 ? "higher" : "lower",
                  render::plus_minus<3>(
                      {.mean = sign * gain.mean, .high = sign * gain.mean + gain.high - gain.mean}),
                  gain.low <= 0 && gain.high >= 0 ? ", which may be chance" : "");
}

std::string skipping_text(const Group& deep) {
  const double blocks = arithmetic_mean(deep.values(&RunSummary::blocks_that_matter)).mean;
  if (std::isnan(blocks)) return "";
  const int64_t count = std::llround(blocks),
                all = deep.first().depth + deep.first().encoder_blocks;
  return count == 0 ? sentence("Any one of the {} blocks can be skipped at little cost.", all)
                    : sentence("Skipping a single block hurts for {} of the {}.", count, all);
}

std::string payoff_text(const Payoff& payoff, const std::vector<Group>& groups) {
  const Group &from = *payoff.shallowest, &to = *payoff.best;
  return joined(
      {sentence("For {}, the {} falls from {} at {} to {} at {}, or by {} for each doubling.",
                to.series, to.first().loss_name, from.trial().loss, depth_text(from),
                to.trial().loss, to.first().depth,
                render::plus_minus<3>(gain_per_doubling(from, to))),
       equal_size_text(to, groups), skipping_text(to)});
}

}  // namespace

void add_gains(const Evidence& study, Findings& findings) {
  std::vector<Ladder> ladders = ladders_of(study.groups);
  std::erase_if(ladders, [](const Ladder& ladder) {
    return ladder.size() < 2 || std::ranges::none_of(ladder, uses_its_blocks);
  });
  if (ladders.empty()) return;
  const auto steps_of = [](const Ladder& ladder) { return ladder.front()->first().steps; };
  const int64_t steps = steps_of(std::ranges::max(ladders, {}, steps_of));
  std::erase_if(ladders, [&](const Ladder& ladder) { return steps_of(ladder) < steps; });
  const bool has_intervals =
      std::ranges::any_of(ladders, [](const Ladder& one) { return Payoff(one).has_intervals; });

  std::vector<Payoff> paying;
  std::vector<std::pair<double, std::string>> depths;
  std::vector<std::string> flat, said;
  for (const Ladder& ladder : ladders) {
    const Payoff payoff(ladder);
    if (payoff.has_intervals != has_intervals) continue;
    if (payoff.best == nullptr) {
      flat.push_back(ladder.front()->series);
      continue;
    }
    paying.push_back(payoff);
    depths.emplace_back(payoff.best->first().depth, payoff.best->series);
  }
  std::ranges::stable_sort(paying, {}, [](const Payoff& one) { return one.best->trial().loss; });
  for (const Payoff& payoff : std::span(paying).first(std::min(paying.size(), kMostDescribed)))
    said.push_back(payoff_text(payoff, study.groups));
  if (!paying.empty() && !flat.empty())
    said.push_back(sentence("There is no clear gain for {}.", some_of(flat)));
  if (!paying.empty() && std::ranges::all_of(paying, [&](const Payoff& payoff) {
        const Group& deep = *payoff.best;
        return std::isnan(at_equal_size(deep, study.groups).depth);
      })) {
    said.emplace_back(
        "To tell depth from size, add shallow runs that are wide enough to have as many "
        "parameters.");
  }
  if (std::ranges::none_of(study.groups, [](const Group& group) { return group.rates > 1; }))
    said.emplace_back("Each depth had one learning rate, which may not suit them all.");
  if (!has_intervals) said.emplace_back("One seed cannot tell a small gain from chance.");
  findings.push_back(
      {paying.empty() ? sentence("After {} steps, more blocks show no clear gain for {}.", steps,
                                 some_of(flat))
                      : sentence("After {} steps, more blocks {} up to a depth of {}.", steps,
                                 has_intervals ? "clearly pay" : "seem to pay", each_of(depths)),
       joined(said),
       {"depth-eval_loss"}});
}

}  // namespace depthscope::compare
