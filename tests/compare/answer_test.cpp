// The conclusions of a comparison, on runs whose losses are chosen.
#include "compare/made_up_runs.hpp"
#include "support/catch.hpp"

namespace depthscope::compare {
namespace {

// Its training loss is the same in all, so only the held-out loss tells such runs apart.
MadeUpRun held_out(double loss, MadeUpRun run) {
  run.attributes["eval_loss"] = loss;
  return run;
}

}  // namespace

TEST_CASE("a tuned setting is not ranked against one that had a single rate") {
  const std::map<std::string, std::string> qk_norm{{"qk_norm", "on"}}, clip{{"clip", "1"}};
  MadeUpStudy study;
  study.add(held_out(2, {.lr = 3e-3}));
  study.add({.final_loss = 9, .lr = 0.1});
  study.add({.final_loss = 9, .lr = 0.1, .given = clip});
  study.add(held_out(2.5, {.lr = 0.1, .given = qk_norm}));
  study.add(held_out(2.6, {.lr = 0.1, .given = {{"qk_norm", "on"}, {"clip", "1"}}}));
  CHECK_THAT(answer_of(study),
             Mentions("and a learning rate of 0.1, as is deepnorm / clip=0 qk_norm=off.") &&
                 Mentions("healthy with --qk-norm on and nothing else changed") &&
                 Mentions("at a learning rate of 0.1, the held-out loss is 2.500 for") &&
                 !Mentions("2.000"));
}

TEST_CASE("a user's scheme that does well is named as it would be typed") {
  MadeUpStudy study;
  study.add({.final_loss = 9});
  study.add({.scheme = "mine", .attributes = {{"scheme_id", "mine-aa"}}});
  CHECK_THAT(answer_of(study), Mentions("healthy with --scheme mine and nothing else"));
}

TEST_CASE("a difference is one only if its interval says so") {
  const auto answer_for = [](const std::vector<double>& gaps, const CompareOptions& options) {
    MadeUpStudy study;
    for (int64_t seed = 0; seed < std::ssize(gaps); ++seed) {
      study.add(held_out(2.5, {.scheme = "pre-ln", .seed = seed}));
      study.add(held_out(2.5 - gaps[seed], {.seed = seed}));
    }
    return answer_of(study, options);
  };
  const CompareOptions options = GENERATE(CompareOptions{}, CompareOptions{.baseline = "pre-ln"});
  CHECK_THAT(answer_for({0.1}, options), Mentions("One seed cannot tell") && !Mentions("lower"));
  CHECK_THAT(answer_for({0.09, 0.1, 0.11}, options),
             Mentions("deepnorm is lower than pre-ln by 0.100 ±0.025"));
  // A paired t-test of an effect of one deviation has a power of 80% with 10 pairs.
  CHECK_THAT(answer_for({0, 0.1, 0.2}, options),
             Mentions("may be chance; about 10 seeds would settle it") && !Mentions("lower"));
}

TEST_CASE("the conclusion names the baseline, and says which way each setting differs") {
  MadeUpStudy study;
  for (int64_t seed = 0; seed < 3; ++seed) {
    const double noise = 0.01 * double(seed - 1);
    study.add(held_out(2, {.scheme = "pre-ln", .seed = seed}));
    study.add(held_out(1.8 + noise, {.scheme = "deepnorm", .seed = seed}));
    study.add(held_out(2.2 + noise, {.scheme = "post-ln", .seed = seed}));
    study.add(held_out(2.001 + noise, {.scheme = "sandwich", .seed = seed}));
  }
  CHECK_THAT(answer_of(study, {.baseline = "pre-ln"}),
             Mentions("against the baseline pre-ln") && Mentions("loss is lower for deepnorm;") &&
                 Mentions("loss is higher for post-ln;") &&
                 Mentions("more seeds are needed to rank sandwich."));
}

TEST_CASE("a comparison says what else differs, and shows unequal sizes") {
  MadeUpStudy study;
  study.add({.scheme = "pre-ln", .label = "old", .attributes = {{"parameters", int64_t{1000}}}});
  study.add({.label = "new",
             .given = {{"width", "128"}},
             .attributes = {{"width", int64_t{128}}, {"parameters", int64_t{4000}}}});
  CHECK_THAT(answer_of(study, {.baseline = "old"}),
             Mentions("new and old differ in scheme and width") &&
                 Mentions("new has 4000 parameters, and old has 1000"));
}

TEST_CASE("a rate that loses most of what a lower one gains is past the limit") {
  MadeUpStudy study;
  for (const auto& [lr, loss] : {std::pair(1e-4, 3.5), {2e-4, 2.0}, {4e-4, 2.9}, {8e-4, 3.1}}) {
    study.add(held_out(loss, {.final_loss = loss, .lr = lr}));
  }
  const Comparison comparison = study.compared();
  CHECK(comparison.tables.at("rates").at(0).number("largest_stable_lr") == 4e-4);
  std::vector<std::string> outcomes;
  for (const Row& group : comparison.tables.at("groups")) outcomes.push_back(group.text("outcome"));
  CHECK(outcomes ==
        std::vector<std::string>{"healthy", "healthy", "healthy", "healthy, past the limit"});
}

TEST_CASE("a rate that fails with some seeds only is said to") {
  MadeUpStudy study;
  for (int64_t seed = 0; seed < 3; ++seed) {
    study.add(held_out(2, {.seed = seed, .lr = 1e-3}));
    study.add(seed == 0 ? held_out(2.1, {.seed = seed, .lr = 1e-2})
                        : MadeUpRun{.seed = seed, .final_loss = 9, .lr = 1e-2});
  }
  CHECK_THAT(answer_of(study), Mentions("At 0.01, deepnorm is unstable with 2 of 3 seeds."));
}

TEST_CASE("a diagnosis is claimed for every rate only if every rate has it") {
  MadeUpStudy study;
  study.add({.final_loss = 9, .lr = 1e-3});
  study.add({.final_loss = 9, .lr = 1e-2});
  CHECK_THAT(answer_of(study), Mentions("is unstable at 4 blocks, at every learning rate tried"));
  study.add(held_out(4, {.final_loss = 4, .lr = 0}));
  CHECK_THAT(answer_of(study),
             Mentions("is dead at 4 blocks and a learning rate of 0, and no other"));
}

TEST_CASE("a setting that learns nothing at any rate is shown at the lowest") {
  MadeUpStudy study;
  study.add(held_out(9.1, {.final_loss = 9.1, .lr = 1e-3}));
  study.add(held_out(9, {.final_loss = 9, .lr = 1e-2}));
  const Table groups = study.compared().tables.at("groups");
  CHECK(groups.at(0).number("best_rate") == 1);
  CHECK(groups.at(1).number("best_rate") == 0);
}

}  // namespace depthscope::compare
