// Statistics at the edges of their ranges. tests/reference has their values in whole runs.
#include <cmath>

#include "support/catch.hpp"
#include "support/statistic_of.hpp"

namespace depthscope::stats {

using testing::statistic_of;

TEST_CASE("the largest value is found with its feature, the lowest of equals") {
  CHECK(statistic_of("stream_max_abs", 3, {{1, 2, 3}, {0, -7, 5}}) == 7);
  CHECK(statistic_of("stream_max_feature", 3, {{1, 2, 3}, {0, -7, 5}}) == 1);
  CHECK(statistic_of("stream_max_feature", 3, {{0, 0, 4, 0, -4, 0}, {0, 0, 4}}) == 1);
  CHECK(statistic_of("stream_max_feature", 2, {{1, -INFINITY}}) == 1);
  for (const char* name : {"stream_max_abs", "stream_max_feature"}) {
    CHECK(std::isnan(statistic_of(name, 2, {{1, NAN}, {5, 6}})));
  }
}

TEST_CASE("the kurtosis runs from 1 to the width, at any scale") {
  CHECK(statistic_of("stream_kurtosis", 3, {{3, 0, -3}, {0, 3, 0}}) == Approx(1));
  CHECK(statistic_of("stream_kurtosis", 3, {{0, 1e100, 0}, {0, 2e100, 0}}) == 3);
  CHECK(statistic_of("stream_kurtosis", 2, {{1, 2}}) == Approx(8.5 / 6.25));
}

TEST_CASE("the effective rank counts equal singular values, at any scale and shape") {
  CHECK(statistic_of("effective_rank", 3, {{1, 2, 3, 2, 4, 6}, {-1, -2, -3, 3, 6, 9}}) ==
        Approx(1).epsilon(1e-12));
  CHECK(statistic_of("effective_rank", 3, {{1e200, 0, 0}, {0, 0, -1e200}}) == Approx(2));
  CHECK(statistic_of("effective_rank", 2, {{3, 0, 0, 1, 0, 0}}) ==
        Approx(std::exp(-0.75 * std::log(0.75) - 0.25 * std::log(0.25))));
  CHECK(std::isnan(statistic_of("effective_rank", 2, {{0, 0}})));
  CHECK(std::isnan(statistic_of("effective_rank", 2, {{1, INFINITY}})));
}

TEST_CASE("a gradient is seen at its true size") {
  const auto kernels = kernels::kernels_for<float>("");
  const std::array<float, 2> stored{3, -4};
  const Gradient<float> gradient({&kernels, stored.data(), 1, 2}, -300);
  CHECK(gradient.at(0, 1) == -0x1p-298);
  CHECK(gradient.moments().norm() == 5 * 0x1p-300);
  CHECK(gradient.moments().mean() == -0x1p-301);
  CHECK(Gradient<float>({&kernels, nullptr, 1, 2}, 0).moments().norm() == 0);
}

TEST_CASE("a choice of statistics has one spelling") {
  const auto spelling = [](std::initializer_list<const char*> words) {
    Selection chosen = Selection::basic();
    for (const char* word : words) chosen.add(word);
    return chosen.text();
  };
  CHECK(spelling({"model_update", "matrix_std"}) == "basic+matrix_std+model_update");
  CHECK(spelling({"stream_max_abs", "attention_sink", "probe_loss"}) ==
        "basic+probe_loss+attention_sink+stream_max_abs");
  CHECK(spelling({"all", "attention_sink"}) == "all");
  CHECK(spelling({"effective_rank", "all"}) == "all+effective_rank");
  Selection listed = Selection::basic();
  for (const Entry& entry : catalogue()) {
    if (entry.definition->tier == Tier::all) listed.add(entry.statistic().name);
  }
  CHECK(listed.text() == "all");
}

}  // namespace depthscope::stats
