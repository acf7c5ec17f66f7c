#include "search/next_trial.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace depthscope::search {
namespace {

// The first rate that fails is typically about this many doublings above the best.
constexpr int64_t kUsualMargin = 3;
constexpr size_t kMostTrialsWithoutStable = 10;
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

// Chooses among the places of a grid of rates. A guess is rarely wrong by more than one place, so
// steps are short near it, and grow with the distance.
class RatePlan {
 public:
  RatePlan(const std::vector<double>& grid, const Trials& trials, double guess)
      : grid_(grid), trials_(trials), size_(std::ssize(grid)) {
    const auto distance = [&](double rate) { return std::abs(std::log(rate / guess)); };
    guess_ = std::ranges::min_element(grid, {}, distance) - grid.begin();
  }

  // Whether a run trained says nothing about the direction, since it fails to on both sides of the
  // best rate. The diagnosis does: a low rate is slow, and only a high one kills a run.
  std::set<int64_t> next() const {
    if (trials_.empty()) return {guess_, std::min(guess_ + kUsualMargin, size_ - 1)};
    const Places limit(grid_, largest_stable_rate(trials_));
    if (limit.at < 0) return towards_any_stable();
    const Places best(grid_, lowest_loss(trials_));
    std::set<int64_t> places = towards_lowest_loss(best, limit);
    if (limit.above - limit.at > 1) places.insert(towards_limit(limit));
    return places.empty() ? well_below(best, limit) : places;
  }

 private:
  // Too high a rate is the usual cause, so this goes down first. Since a rate can also be too low,
  // it then takes the middle of the widest gap.
  std::set<int64_t> towards_any_stable() const {
    const int64_t lowest = Places(grid_, below_all(trials_)).above;
    const int64_t stride = std::max(kUsualMargin, guess_ - lowest);
    if (lowest > 0) return {std::max<int64_t>(lowest - stride, 0)};
    if (trials_.size() >= kMostTrialsWithoutStable) return {};
    std::set<int64_t> middle;
    int64_t widest = 1;
    for (auto tried = trials_.begin(); tried != trials_.end(); ++tried) {
      const Places gap(grid_, around(trials_, tried));
      if (gap.above - gap.at <= widest) continue;
      widest = gap.above - gap.at;
      middle = {gap.at + widest / 2};
    }
    return middle;
  }

  int64_t towards_limit(const Places& limit) const {
    if (limit.above < size_) return (limit.at + limit.above + 1) / 2;
    const int64_t usual = guess_ + kUsualMargin;
    return std::min(std::max(usual, 2 * limit.at - usual + 1), size_ - 1);
  }

  // The lower side goes first, since chance dips in the loss lie at the higher rates.
  std::set<int64_t> towards_lowest_loss(const Places& best, const Places& limit) const {
    const bool is_limit_next = best.at == limit.at && limit.above - limit.at > 1;
    if (is_limit_next && limit.above < size_) return {};  // that trial may find a better one
    const bool goes_down = best.at - best.below > 1;
    if (!goes_down && (best.above - best.at == 1 || is_limit_next)) return {};
    const int64_t end = goes_down ? best.below : best.above, direction = goes_down ? -1 : 1;
    const int64_t gap = std::abs(end - best.at);
    // Between two trials, this is the golden section.
    const int64_t stride =
        end >= 0 && end < size_ ? gap * 38 / 100 : (direction * (best.at - guess_) + 1) / 2;
    return {best.at + direction * std::clamp<int64_t>(stride, 1, gap - 1)};
  }

  // At the limit of stability the loss is flat and noisy, so a dip there need not be the lowest. It
  // counts only once a rate that is 4 to 16 times lower has been tried.
  std::set<int64_t> well_below(const Places& best, const Places& limit) const {
    if (best.at < std::max({int64_t{2}, limit.at, guess_})) return {};
    for (int64_t place = std::max<int64_t>(best.at - 4, 0); place <= best.at - 2; ++place) {
      if (trials_.contains(grid_[place])) return {};
    }
    return {std::max<int64_t>(best.at - 3, 0)};
  }

  const std::vector<double>& grid_;
  const Trials& trials_;
  int64_t size_, guess_;
};

}  // namespace

std::vector<double> next_rates(const std::vector<double>& grid, const Trials& trials,
                               double guess) {
  std::vector<double> rates;
  for (const int64_t place : RatePlan(grid, trials, guess).next()) rates.push_back(grid[place]);
  return rates;
}

// Depth is dear, so this climbs from the shallow end. One failure may be chance, so it climbs until
// two depths in a row have failed, and then bisects.
std::vector<double> next_depths(const std::vector<double>& grid, const Trials& trials) {
  const Bracket limit = deepest_stable(trials);
  int failures = 0;
  for (const double depth : grid) {
    if (!trials.contains(depth)) return {depth};
    if (depth > limit.at && ++failures == 2) break;
  }
  if (!(limit.above > std::max(limit.at + 1, kDepthResolution * limit.at))) return {};
  return {std::round(std::sqrt(limit.at * limit.above))};
}

}  // namespace depthscope::search
