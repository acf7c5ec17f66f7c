#include "stats/departure.hpp"

#include <cmath>
#include <map>

#include "support/catch.hpp"

namespace depthscope::stats {
namespace {

// Four blocks of one sublayer with two matrices.
struct Tracked {
  std::vector<Stack> stacks{{"", 0, 4, 1}};
  DepartureTracker tracker{stacks, 2, 16};
  std::map<std::string, std::vector<double>, std::less<>> rows{
      {"loss", {3}},
      {"grad_norm", {1}},
      {"head_grad_norm", {0.5}},
      {"stream_variance", {2, 3, 4, 5}},
      {"attention_max_logit", {5, 5, 5, 5}},
      {"matrix_std", std::vector(8, 0.1)},
      {"matrix_update_ratio", std::vector(8, 0.01)},
      {"matrix_grad_norm", std::vector(8, 0.1)}};
  int64_t steps = 0;

  Departure step() {
    const auto row = [&](std::string_view name) {
      return rows.contains(name) ? std::span<const double>(rows.find(name)->second)
                                 : std::span<const double>();
    };
    return tracker.next(row, steps++ == 0 ? 0 : 1);
  }
};

auto place_of(const Departure& found) { return std::pair(found.signal, found.layer); }

}  // namespace

TEST_CASE("a steady run has no departure, and a jump has its own factor") {
  Tracked run;
  for (int step = 0; step < 5; ++step) CHECK(run.step().strength() < 0.3);
  run.rows["head_grad_norm"] = {10};
  const Departure found = run.step();
  CHECK(place_of(found) == std::pair(Signal::gradient, -1.0));
  CHECK(found.matrix == 2);
  CHECK(found.factor == Approx(20));
}

TEST_CASE("of several clear departures, the cause is named and not the largest") {
  Tracked run;
  run.step();
  run.rows["matrix_grad_norm"][0] = 1e9;
  run.rows["attention_max_logit"][3] = 1e7;
  run.rows["stream_variance"] = {2, 3e3, 4e7, NAN};
  run.rows["loss"] = {NAN};
  SECTION("the first layer of the forward pass") {
    CHECK(place_of(run.step()) == std::pair(Signal::stream, 1.0));
  }
  SECTION("an update before that") {
    run.rows["matrix_update_ratio"][5] = 0.2;
    const Departure found = run.step();
    CHECK(place_of(found) == std::pair(Signal::update, 2.0));
    CHECK(found.matrix == 1);
  }
}

TEST_CASE("a first value is held against the neighbouring blocks, and a profile is no outlier") {
  Tracked run;
  run.rows["matrix_std"] = {1, 1, 3, 3, 9, 9, 27, 27};
  const bool is_planted = GENERATE(false, true);
  if (is_planted) run.rows["matrix_std"][3] = 90;
  const Departure found = run.step();
  CHECK((found.strength() >= 1) == is_planted);
  CHECK(place_of(found) == std::pair(Signal::weights, is_planted ? 1.0 : 3.0));
}

}  // namespace depthscope::stats
