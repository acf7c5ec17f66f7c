// The searches, on landscapes whose answers are known.
#include <cmath>
#include <functional>

#include "options/range.hpp"
#include "search/next_trial.hpp"
#include "support/catch.hpp"

namespace depthscope::search {
namespace {

using compare::lowest_loss;

using Landscape = std::function<Trial(double)>;

template <class Next>
Trials tried_by(const Next& next, const Landscape& landscape) {
  Trials trials;
  for (std::vector<double> values; !(values = next(trials)).empty();) {
    for (const double value : values) REQUIRE(trials.emplace(value, landscape(value)).second);
  }
  return trials;
}

Trials searched(const std::vector<double>& grid, double guess, const Landscape& landscape) {
  return tried_by([&](const Trials& trials) { return next_rates(grid, trials, guess); }, landscape);
}

}  // namespace

TEST_CASE("a search finds any best rate and any limit, in few trials if its guess is near") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  REQUIRE(grid.size() == 18);
  const double slope_above = GENERATE(0.01, 100.0);
  const int64_t guess = GENERATE(0, 4, 8, 12, 17);
  for (size_t limit = 0; limit < grid.size(); ++limit) {
    for (size_t best = 0; best <= limit; ++best) {
      const Trials trials = searched(grid, grid[guess], [&](double lr) {
        const double distance = std::log(lr / grid[best]);
        const double loss = distance < 0 ? -distance : slope_above * distance;
        return lr > grid[limit] ? Trial{} : Trial{loss, true};
      });
      CAPTURE(guess, best, limit);
      const Bracket found = lowest_loss(trials), stable = largest_stable_rate(trials);
      REQUIRE((found.at == grid[best] && stable.at == grid[limit]));
      const int64_t error = std::abs(int64_t(best) - guess), margin = int64_t(limit) - guess;
      if (error == 0 && (margin == 2 || margin == 3)) REQUIRE(trials.size() <= 5);
      if (error <= 2 && margin <= 6) REQUIRE(trials.size() <= 10);
      REQUIRE(trials.size() <= 15);
      REQUIRE((best == 0 || found.below == grid[best - 1]));
      REQUIRE((best == 17 || found.above == grid[best + 1]));
      REQUIRE((limit == 17 ? std::isnan(stable.above) : stable.above == grid[limit + 1]));
    }
  }
}

TEST_CASE("a search finds a window of stable rates above rates that fail") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  const Trials trials = searched(grid, GENERATE(1e-5, 1e-3, 1.0), [](double lr) {
    return Trial{std::abs(std::log(lr / 0.04)), lr > 0.01 && lr < 0.1};
  });
  CHECK(largest_stable_rate(trials).at == Approx(0.08192));
  const Trials hopeless = searched(grid, 2e-3, [](double) { return Trial{4, false}; });
  CHECK(hopeless.size() == 10);
  CHECK(std::isnan(largest_stable_rate(hopeless).at));
}

TEST_CASE("a chance dip at the limit of stability is not taken for the best rate") {
  const std::vector<double> grid = options::geometric_range(1e-5, 1, 2);
  const Trials trials = searched(grid, grid[GENERATE(4, 6, 8, 9)], [&](double lr) {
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
    const Trials trials = searched(grid, 2e-3, [&](double lr) {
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
    const Trials trials =
        tried_by([&](const Trials& so_far) { return next_depths(grid, so_far); },
                 [&](double depth) { return Trial{.stable = depth <= limit && depth != 2}; });
    const Bracket found = deepest_stable(trials);
    CAPTURE(limit, found.at, found.above);
    CHECK((found.at <= limit && !(found.above <= limit)));
    CHECK((limit == 1024 || found.above <= std::max(found.at + 1, 1.1 * found.at)));
    CHECK(trials.rbegin()->first <= 4 * limit);
  }
}

}  // namespace depthscope::search
