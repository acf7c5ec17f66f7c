#include "search/next_trial.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace depthscope::search {
namespace {

// Ten are enough, unless the best rate shows that the limit is lower than it first seemed.
constexpr size_t kUsualRateTrials = 10, kMostRateTrials = 13;
// A depth is found once one that is this much deeper fails.
constexpr double kDepthResolution = 1.1;

// A bracket as indices of the grid. Where nothing was tried, its end lies just outside.
struct Places {
  int64_t below, at, above;

  Places(const std::vector<double>& grid, const Bracket& bracket) {
    const auto index = [&](double value, int64_t otherwise) -> int64_t {
      return std::isnan(value) ? otherwise : std::ranges::find(grid, value) - grid.begin();
    };
    below = index(bracket.below, -1);
    at = index(bracket.at, -1);
    above = index(bracket.above, std::ssize(grid));
  }
};

// Fibonacci search: with gaps of at most F(k+2) and F(k+1) on the two sides of the best so far, a
// trial at F(k) from it leaves gaps of at most F(k+1) and F(k), whichever way it comes out.
std::optional<int64_t> towards_lowest_loss(const Places& best) {
  const int64_t down = best.at - best.below, up = best.above - best.at;
  const int64_t wide = std::max(down, up), narrow = std::min(down, up);
  if (wide == 1) return std::nullopt;
  int64_t step = 1, next = 1;
  while (next < narrow || step + next < wide) step = std::exchange(next, step + next);
  return best.at + std::min(step, wide - 1) * (down > up ? -1 : 1);
}

// Near the limit of stability the loss is flat and noisy, so a dip there need not be the lowest. It
// counts only once a rate that is 4 to 16 times lower has been tried.
std::optional<int64_t> well_below(const std::vector<double>& grid, const Trials& trials,
                                  int64_t best) {
  if (best < 2) return std::nullopt;
  for (int64_t place = std::max<int64_t>(best - 4, 0); place <= best - 2; ++place) {
    if (trials.contains(grid[place])) return std::nullopt;
  }
  return std::max<int64_t>(best - 3, 0);
}

// Too high a rate is the usual cause, so this halves its way down first. Since a rate can also be
// too low, it then takes the middle of the widest gap.
std::optional<int64_t> towards_any_stable(const std::vector<double>& grid, const Trials& trials) {
  const int64_t lowest = Places(grid, below_all(trials)).above;
  if (lowest > 0) return (lowest - 1) / 2;
  std::optional<int64_t> middle;
  int64_t widest = 1;
  for (auto tried = trials.begin(); tried != trials.end(); ++tried) {
    const Places gap(grid, around(trials, tried));
    if (gap.above - gap.at <= widest) continue;
    widest = gap.above - gap.at;
    middle = gap.at + widest / 2;
  }
  return middle;
}

}  // namespace

// Whether a run trained says nothing about the direction, since it fails to on both sides of the
// best rate. The diagnosis does: a low rate is slow, and only a high one kills a run.
std::optional<double> next_rate(const std::vector<double>& grid, const Trials& trials) {
  const Bracket stable = largest_stable_rate(trials);
  const bool has_moved = !std::isnan(stable.above) && trials.at(stable.above).stable;
  if (trials.size() >= (has_moved ? kMostRateTrials : kUsualRateTrials)) return std::nullopt;
  const Places limit(grid, stable);
  std::optional<int64_t> next;
  if (limit.at < 0) {
    next = towards_any_stable(grid, trials);
  } else if (limit.above - limit.at > 1) {
    next = (limit.at + limit.above) / 2;
  } else {
    const Places best(grid, lowest_loss(trials));
    next = towards_lowest_loss(best);
    if (!next) next = well_below(grid, trials, best.at);
  }
  return next ? std::optional(grid[*next]) : std::nullopt;
}

// Depth is dear, so this climbs from the shallow end. One failure may be chance, so it climbs until
// two depths in a row have failed, and then bisects.
std::optional<double> next_depth(const std::vector<double>& grid, const Trials& trials) {
  const Bracket limit = deepest_stable(trials);
  int failures = 0;
  for (const double depth : grid) {
    if (!trials.contains(depth)) return depth;
    if (depth > limit.at && ++failures == 2) break;
  }
  if (!(limit.above > std::max(limit.at + 1, kDepthResolution * limit.at))) return std::nullopt;
  return std::round(std::sqrt(limit.at * limit.above));
}

}  // namespace depthscope::search
