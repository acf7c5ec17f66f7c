// What `compare` makes of the statistics of rounding.
#include <cmath>

#include "base/brief.hpp"
#include "compare/made_up_runs.hpp"
#include "support/catch.hpp"

namespace depthscope::compare {
namespace {

MadeUpRun in_bfloat16(int64_t seed, const std::map<std::string, ByStepAndLayer>& stats) {
  return {.depth = 400,
          .seed = seed,
          .given = {{"precision", "bf16"}},
          .attributes = {{"precision", "bf16"}},
          .stats = stats};
}

// The shares pass a half at that block. One early block is above it, and one late block below.
ByStepAndLayer rounded_away_from(int64_t first) {
  return [=](int64_t /*step*/, int64_t layer) {
    const int64_t block = layer / 2;
    return (block >= first) != (block == 5 || block == 390) ? 0.7 : 0.4;
  };
}

}  // namespace

TEST_CASE("the table of rounding names the block from which most of the branch is lost") {
  MadeUpStudy study;
  const ByStepAndLayer error = [](int64_t step, int64_t layer) {
    return 1e-6 * double(step * (layer + 1));
  };
  study.add({.depth = 400});
  study.add(in_bfloat16(0, {{"residual_unchanged", rounded_away_from(310)},
                            {"rounding_error", error},
                            {"grad_rounding_error", error}}));
  const Comparison comparison = study.compared();
  REQUIRE(comparison.tables.at("rounding").size() == 1);
  const Row& row = comparison.tables.at("rounding").front();
  const std::string said =
      "from block 310 on, most of the residual branch is rounded away (70% of its elements)";
  CHECK(row.number("rounded_away_from_block") == 310);
  CHECK(row.number("rounding_error") == Approx(0.016));
  CHECK(row.number("grad_rounding_error") == Approx(2e-5));
  CHECK(row.text("finding") == said);
  CHECK(comparison.tables.at("runs").at(row.number("group")).text("warnings").empty());

  SECTION("only if every seed has one") {
    study.add(in_bfloat16(1, {{"residual_unchanged", [](int64_t, int64_t) { return 0.4; }}}));
    const Row both = study.table("rounding").front();
    CHECK(std::isnan(both.number("rounded_away_from_block")));
    CHECK(both.text("finding").empty());
  }
}

TEST_CASE("gradients of exactly 0 in the first blocks are an underflow") {
  MadeUpStudy study;
  const ByStepAndLayer norm = [](int64_t /*step*/, int64_t layer) { return layer < 15 ? 0 : 1; };
  study.add(in_bfloat16(0, {{"stream_grad_norm", norm}, {"param_grad_norm", norm}}));
  CHECK(study.table("rounding").front().number("underflow_block") == 6);
}

TEST_CASE("a share is shown with two digits") {
  CHECK(percent(0.000517) == "0.052%");
  CHECK(percent(0.6372) == "64%");
  CHECK(percent(41.3) == "41 times");
}

}  // namespace depthscope::compare
