// Batches are drawn independently, so a hard one says nothing about the next. A bad update stays in
// the weights. A spike is therefore a rise that lasts longer than a streak of hard batches would.
#include "diagnosis/spikes.hpp"

#include <algorithm>
#include <cmath>

#include "base/estimate.hpp"

namespace depthscope::diagnosis {
namespace {

constexpr size_t kSpikeWindow = 20;
constexpr size_t kLeastSpikeWindow = 10;
// A step is high if it is above the level by all three of these, and raised if it is by half as
// much.
constexpr double kSpikeDeviations = 6;
constexpr double kSpikeRise = 0.1;
constexpr double kLeastSpike = 0.02;  // of the initial loss, for losses that have come close to 0
constexpr double kNormalDeviationsPerMad = 1.4826;
constexpr double kChanceStreaks = 0.01;  // the false spikes that a run may be expected to have

// Consecutive raised steps.
struct Streak {
  size_t length = 0;
  int64_t first_high = -1;
};

// The streak that begins at `step`, against the steps before it.
Streak streak_at(std::span<const double> loss, size_t step) {
  std::vector<double> window(&loss[step - std::min(step, kSpikeWindow)], &loss[step]);
  const double level = median(window);
  for (double& value : window) value = std::abs(value - level);
  const double noise = kNormalDeviationsPerMad * median(window);
  const double margin =
      std::max({kSpikeDeviations * noise, kSpikeRise * level, kLeastSpike * loss[0]});
  Streak streak;
  for (; step < loss.size() && streak.length < kSpikeWindow && loss[step] > level + margin / 2;
       ++step) {
    ++streak.length;
    if (streak.first_high < 0 && loss[step] > level + margin) streak.first_high = int64_t(step);
  }
  return streak;
}

}  // namespace

std::vector<int64_t> loss_spikes(std::span<const double> loss) {
  loss = {loss.begin(), std::ranges::find_if_not(loss, [](double x) { return std::isfinite(x); })};
  std::vector<Streak> streaks;
  for (size_t step = kLeastSpikeWindow; step < loss.size(); ++step) {
    const Streak streak = streak_at(loss, step);
    if (streak.length > 0) streaks.push_back(streak);
    step += streak.length;
  }
  // If each batch is hard with probability p, a streak goes on for k more steps with pᵏ.
  const auto count = double(streaks.size());
  const double hard = count / double(loss.size());
  std::vector<int64_t> starts;
  for (const Streak& streak : streaks) {
    const double by_chance = count * std::pow(hard, double(streak.length - 1));
    if (streak.first_high >= 0 && by_chance < kChanceStreaks) starts.push_back(streak.first_high);
  }
  return starts;
}

}  // namespace depthscope::diagnosis
