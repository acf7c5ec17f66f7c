// The searches, on landscapes whose answers are known.
#include <cmath>
#include <functional>

#include "options/range.hpp"
#include "search/next_trial.hpp"
#include "support/catch.hpp"

namespace depthscope::search {
namespace {

using compare::lowest_loss;

Trials searched(decltype(next_rate) next, const std::vector<double>& grid,
                const std::function<Trial(double)>& landscape) {
  Trials trials;
  while (const std::optional<double> value = next(grid, trials)) {
    REQUIRE(trials.emplace(*value, landscape(*value)).second);
  }
  return trials;
}

}  // namespace

TEST_CASE("ten trials find any best rate and any limit among the usual 18") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  REQUIRE(grid.size() == 18);
  const double slope_above = GENERATE(0.01, 100.0);
  for (size_t limit = 0; limit < grid.size(); ++limit) {
    for (size_t best = 0; best <= limit; ++best) {
      const Trials trials = searched(next_rate, grid, [&](double lr) {
        const double distance = std::log(lr / grid[best]);
        const double loss = distance < 0 ? -distance : slope_above * distance;
        return lr > grid[limit] ? Trial{} : Trial{loss, true};
      });
      CAPTURE(best, limit);
      const Bracket found = lowest_loss(trials), stable = largest_stable_rate(trials);
      REQUIRE((found.at == grid[best] && stable.at == grid[limit] && trials.size() <= 10));
      REQUIRE((best == 0 || found.below == grid[best - 1]));
      REQUIRE((best == 17 || found.above == grid[best + 1]));
      REQUIRE((limit == 17 ? std::isnan(stable.above) : stable.above == grid[limit + 1]));
    }
  }
}

TEST_CASE("a search finds a window of stable rates above rates that fail") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  const Trials trials = searched(next_rate, grid, [](double lr) {
    return Trial{std::abs(std::log(lr / 0.04)), lr > 0.01 && lr < 0.1};
  });
  CHECK(largest_stable_rate(trials).at == Approx(0.08192));
  const Trials hopeless = searched(next_rate, grid, [](double) { return Trial{4, false}; });
  CHECK(hopeless.size() == 10);
  CHECK(std::isnan(largest_stable_rate(hopeless).at));
}

TEST_CASE("a chance dip at the limit of stability is not taken for the best rate") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  const Trials trials = searched(next_rate, grid, [&](double lr) {
    const double loss = 0.02 * std::abs(std::log2(lr / grid[5])) - (lr == grid[9] ? 0.03 : 0);
    return lr > grid[9] ? Trial{} : Trial{loss, true};
  });
  CHECK(lowest_loss(trials).at == grid[5]);
}

TEST_CASE("a rate that is stable beyond one that fails is not the limit") {
  const Trials trials{{1, {3, true}}, {2, {2, true}}, {4, {5, false}}, {8, {4, true}}};
  CHECK(largest_stable_rate(trials).at == 2);
}

TEST_CASE("a search finds the limit where a higher rate loses most of the gain") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  for (size_t best = 0; best + 4 < grid.size(); ++best) {
    const Trials trials = searched(next_rate, grid, [&](double lr) {
      const double octaves = std::log2(lr / grid[best]);
      const double loss = octaves < 1.5 ? 2 + 0.1 * std::abs(octaves) : 3.5 + 0.01 * octaves;
      return octaves > 4.5 ? Trial{} : Trial{loss, true, true, true, 4 - loss};
    });
    CAPTURE(best);
    CHECK(lowest_loss(trials).at == grid[best]);
    CHECK(largest_stable_rate(trials).at == grid[best + 1]);
    CHECK(largest_stable_rate(trials).above == grid[best + 2]);
  }
}

TEST_CASE("a dead run's low loss does not make its rate the best") {
  CHECK(lowest_loss({{1, {4.3, true}}, {2, {4.2, false}}}).at == 1);
  CHECK(lowest_loss({{1, {4.3, false}}, {2, {4.2, false}}}).at == 2);
  CHECK(lowest_loss({{1, {4.3, true}}, {2, {3, false, true}}}).at == 2);
}

TEST_CASE("a depth is found to a tenth, past a single failure, and without the dearest runs") {
  const std::vector<double> grid = options::geometric_range(1, 1024, 2);
  for (const double limit : {1, 7, 23, 100, 1000, 1024}) {
    const Trials trials = searched(next_depth, grid, [&](double depth) {
      return Trial{.stable = depth <= limit && depth != 2};
    });
    const Bracket found = deepest_stable(trials);
    CAPTURE(limit, found.at, found.above);
    CHECK((found.at <= limit && !(found.above <= limit)));
    CHECK((limit == 1024 || found.above <= std::max(found.at + 1, 1.1 * found.at)));
    CHECK(trials.rbegin()->first <= 4 * limit);
  }
}

}  // namespace depthscope::search
