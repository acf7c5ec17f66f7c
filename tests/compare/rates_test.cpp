// The best learning rate between those tried, on losses whose minimum is known.
#include <cmath>

#include "compare/made_up_runs.hpp"
#include "support/catch.hpp"

namespace depthscope::compare {
namespace {

// The grid is uneven, and the loss is a parabola in log(lr).
void add_sweep(MadeUpStudy& study, int64_t depth, int64_t seed, double best) {
  for (const double lr : {1e-4, 3e-4, 1e-3, 2e-3, 1e-2}) {
    study.add(
        {"deepnorm", depth, seed, 2 + 0.02 * std::pow(std::log(lr / best), 2), "trained", lr});
  }
}

}  // namespace

TEST_CASE("the interpolated learning rate follows a power law that the grid is too coarse for") {
  MadeUpStudy study;
  for (const int64_t depth : {4, 8, 16}) {
    add_sweep(study, depth, 0, 2e-3 * std::pow(depth, -0.25));
    add_sweep(study, depth, 1, 1.5e-3 * std::pow(depth, -0.25));
  }
  const Estimate at_16 = study.table("rates").at(2).estimate("interpolated_lr");
  CHECK(at_16.mean == Approx(std::sqrt(2e-3 * 1.5e-3) / 2));
  CHECK(at_16.count == 2);

  const Comparison asked = study.compared({.stats = {"interpolated_lr"}});
  REQUIRE(asked.tables.at("fits").size() == 1);
  CHECK(asked.tables.at("fits")[0].estimate("exponent").mean == Approx(-0.25));
  CHECK(asked.notes.empty());
  CHECK(study.table("fits").back().text("quantity") == "interpolated_lr");
}

TEST_CASE("no learning rate is interpolated at the grid's edge, or among runs that stalled") {
  MadeUpStudy study;
  add_sweep(study, 4, 0, 1e-3);
  add_sweep(study, 4, 1, 2e-2);
  for (const auto& [lr, loss] : {std::pair(1e-4, 3.86), {1e-3, 3.82}, {1e-2, 3.86}}) {
    study.add({"deepnorm", 8, 0, loss, "stalled", lr});
  }
  const Table rates = study.table("rates");
  CHECK(rates.at(0).estimate("interpolated_lr").count == 1);
  CHECK(rates.at(0).estimate("interpolated_lr").mean == Approx(1e-3));
  CHECK(rates.at(1).number("best_lr") == 1e-3);
  CHECK(rates.at(1).estimate("interpolated_lr").count == 0);
}

}  // namespace depthscope::compare
