#include "compare/gains.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::compare {
namespace {

// A model counts as equally large within the first factor. Two that lie further apart than the
// second, which a doubled width stays below, say too little of what is between them.
constexpr double kSameSize = 1.05, kWidestBracket = 4.5;

bool has_a_say(const Group& group) {
  return group.best_rate && group.is_judged() && group.first().depth > 0 &&
         !group.first().sees_future;
}

double size_of(const Group* group) { return group->first().number("parameters"); }

// scale × (the loss that lies `share` of the way from `low` to `high`, minus that of `deep`).
Estimate paired_gain(const Group& low, const Group& high, double share, const Group& deep,
                     double scale) {
  std::vector<double> gains;
  for (const RunSummary* run : deep.runs) {
    const RunSummary *const from = low.with_seed(run->seed), *const to = high.with_seed(run->seed);
    if (from == nullptr || to == nullptr) continue;
    const double shallow = std::lerp(from->ranking_loss(), to->ranking_loss(), share);
    gains.push_back(scale * (shallow - run->ranking_loss()));
  }
  return arithmetic_mean(gains);
}

Estimate gain_over(Groups shallow, const Group& deep) {
  const double size = size_of(&deep);
  const auto distance = [&](const Group* group) {
    return std::abs(std::log(size_of(group) / size));
  };
  if (const Group* nearest = std::ranges::min(shallow, {}, distance);
      distance(nearest) < std::log(kSameSize)) {
    return paired_gain(*nearest, *nearest, 0, deep, 1);
  }
  std::ranges::sort(shallow, {}, size_of);
  const auto above = std::ranges::lower_bound(shallow, size, {}, size_of);
  if (above == shallow.begin() || above == shallow.end()) return {};
  const Group *const low = *std::prev(above), *const high = *above;
  const double bracket = size_of(high) / size_of(low);
  if (bracket > kWidestBracket) return {};
  return paired_gain(*low, *high, distance(low) / std::log(bracket), deep, 1);
}

}  // namespace

std::vector<Ladder> ladders_of(const std::vector<Group>& groups) {
  std::vector<Ladder> ladders;
  for (const Family& family : families(groups, {"depth", "lr"})) {
    Ladder ladder = family.groups;
    std::erase_if(ladder, [](const Group* group) { return !has_a_say(*group); });
    std::ranges::sort(ladder, {}, [](const Group* group) { return group->first().depth; });
    if (!ladder.empty()) ladders.push_back(std::move(ladder));
  }
  return ladders;
}

Estimate gain_per_doubling(const Group& shallow, const Group& deep) {
  const double doublings = std::log2(double(deep.first().depth) / double(shallow.first().depth));
  return paired_gain(shallow, shallow, 0, deep, 1 / doublings);
}

EqualSize at_equal_size(const Group& group, const std::vector<Group>& groups) {
  // The targets of a regression change with the width.
  if (group.first().text("task") == "regression" || !(size_of(&group) > 0)) return {};
  OptionNames ignored = options_behind(kParameters);
  ignored.insert({"depth", "lr"});
  const Setting shared = without(group.first().setting, ignored);
  std::map<int64_t, Groups> by_depth;
  for (const Group& other : groups) {
    if (has_a_say(other) && other.first().depth < group.first().depth && size_of(&other) > 0 &&
        without(other.first().setting, ignored) == shared) {
      by_depth[other.first().depth].push_back(&other);
    }
  }
  for (const auto& [depth, shallow] : by_depth) {
    if (const Estimate gain = gain_over(shallow, group); gain.count > 0)
      return {double(depth), gain};
  }
  return {};
}

}  // namespace depthscope::compare
