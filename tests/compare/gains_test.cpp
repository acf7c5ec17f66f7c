// What depth buys, on runs whose losses are chosen.
#include "compare/columns.hpp"
#include "compare/made_up_runs.hpp"
#include "support/catch.hpp"

namespace depthscope::compare {
namespace {

struct Model {
  int64_t depth;
  double loss;
  int64_t width = 64;
  double lr = 1e-3;
};

// Each seed has an offset that all models share, and a far smaller one of its own.
void add(MadeUpStudy& study, const std::vector<Model>& models, int64_t seeds = 3) {
  for (const auto& [depth, loss, width, lr] : models) {
    for (int64_t seed = 0; seed < seeds; ++seed) {
      MadeUpRun run{.depth = depth, .seed = seed, .lr = lr};
      if (width != 64) run.given["width"] = std::to_string(width);
      run.attributes = {{"eval_loss", loss + double(seed - 1) * (0.2 + 1e-4 * double(depth))},
                        {"width", width},
                        {"parameters", depth * width * width}};
      study.add(run);
    }
  }
}

}  // namespace

TEST_CASE("the gain of each doubling is paired by seed, at each depth's best rate") {
  MadeUpStudy study;
  add(study, {{2, 2.5}, {8, 2.4}, {8, 1.5, 64, 2e-3}, {16, 1.499}});
  const Table gains = study.table("gains");
  REQUIRE(gains.size() == 3);
  CHECK(gains[1].number(column::gain_per_doubling) == Approx(0.5));
  CHECK(gains[1].estimate(column::gain_per_doubling).low > 0.49);
  CHECK(gains[2].number(column::from_depth) == 8);
  CHECK(gains[2].estimate(column::gain_per_doubling).low < 0);
  CHECK_THAT(answer_of(study), Mentions("pay up to a depth of 8 for deepnorm") &&
                                   Mentions("by 0.500 ±0.001 for each doubling") &&
                                   Mentions("To tell depth from size"));
}

TEST_CASE("a gain does not count if a model without blocks could match it") {
  MadeUpStudy study;
  add(study, {{2, 3.5}, {8, 3}});
  CHECK_THAT(answer_of(study),
             Mentions("trained without beating a model with no blocks, which could reach 2.9") &&
                 !Mentions("pay"));
}

TEST_CASE("one seed shows only a large gain") {
  for (const double loss : {2.4, 1.5}) {
    MadeUpStudy study;
    add(study, {{2, 2.5}, {8, loss}}, 1);
    CHECK_THAT(answer_of(study), Mentions(loss < 2 ? "seem to pay" : "no clear gain"));
  }
}

TEST_CASE("a deep model is compared with shallow ones of as many parameters") {
  MadeUpStudy study;
  add(study, {{2, 2.5}, {2, 2.3, 128}, {4, 2}, {8, 1.5}, {32, 1}});
  const Table gains = study.table("gains");
  REQUIRE(gains.size() == 4);
  CHECK(gains[1].number(column::equal_size_gain) == Approx(2.4 - 2));  // halfway between two widths
  CHECK(gains[2].number(column::equal_size_gain) == Approx(2.3 - 1.5));
  CHECK(gains[2].number(column::equal_size_depth) == 2);
  CHECK(gains[3].estimate(column::equal_size_gain).count == 0);

  const Table groups = study.table("groups", {.against = "Parameters"});
  CHECK(groups.back().number(column::x) == 2 * 128 * 128);
  CHECK(groups.back().text(column::curve) == groups.front().text(column::curve));
  CHECK(groups[1].text(column::curve) != groups.front().text(column::curve));
}

TEST_CASE("a block matters if skipping it at the end costs a hundredth of the no-context loss") {
  MadeUpStudy study;
  const auto rise = [](int64_t step, int64_t layer) {
    return step < 20 ? 9 : std::array{0.5, 0.03, 0.05, -0.2}[layer / 2];
  };
  study.add({.stats = {{"skip_loss", rise}}});
  CHECK(study.table("gains").at(0).number(column::blocks_that_matter) == 2);
}

}  // namespace depthscope::compare
