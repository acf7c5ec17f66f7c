// experiments/diagnosis.py tests the thresholds. This tests that each rule is reached, and in
// order.
#include "report/diagnosis.hpp"

#include <cmath>
#include <functional>
#include <random>

#include "report/made_up_runs.hpp"
#include "report/spikes.hpp"
#include "support/catch.hpp"

namespace depthscope::report {
namespace {

// Alive, and on the plateau of a task whose baseline is 4.
Symptoms on_the_plateau() {
  return {.verdict = "stalled",
          .steps = 40,
          .last_step = 40,
          .lr = 1e-3,
          .baseline_loss = 4,
          .one_token_loss = 2,
          .initial_loss = 4.5,
          .final_loss = 4.05,
          .eval_loss = 4.05,
          .best_loss = 4.05,
          .loss_error = 0.01,
          .halfway = 20,
          .fall = 0.01,
          .projected_fall = 0.05,
          .update = 1e-4,
          .projected_update = 0.04,
          .at_start = {0.5, 1},
          .at_end = {0.1, 1},
          .stream_growth = 2,
          .initial_logit = 4,
          .final_logit = 5};
}

void train_to(Symptoms& run, double loss) {
  run.verdict = "trained";
  run.final_loss = run.eval_loss = run.best_loss = loss;
}

}  // namespace

TEST_CASE("a proxy's updates are judged at the real width") {
  const auto update = [](int64_t proxy_width, const std::string& optimizer) {
    MadeUpStudy study;
    study.add({.attributes = {{"width", int64_t{256}},
                              {"proxy_width", proxy_width},
                              {"optimizer", optimizer}},
               .stats = {{"update_ratio", [](int64_t, int64_t) { return 0.5; }}}});
    const Recording recording(store::run_files({study.folder()}).at(0));
    return read_symptoms(recording, "trained", recording.file().read<double>("loss"), true).update;
  };
  CHECK(update(0, "adam") == 0.5);
  CHECK(update(16, "adam") == 0.125);
  CHECK(update(16, "muon") == 0.5);
}

TEST_CASE("each symptom leads to its diagnosis and its advice") {
  struct Case {
    std::function<void(Symptoms&)> change;
    std::string health, words;
  };
  using S = Symptoms;
  const std::vector<Case> cases{
      {[](S&) {}, "slow", "ten times as long"},
      {[](S& s) { s.at_end.spread = 1e-3; }, "slow", "ten times as long"},
      {[](S& s) { s.eval_loss = 6; }, "undecided", "raise the learning rate"},
      {[](S& s) { s.eval_loss = 6, s.fall = 0.5, s.projected_fall = 4; }, "slow", "fallen by 0.5"},
      {[](S& s) { s.one_token_loss = 4; }, "undecided", "until attention has been learnt"},
      {[](S& s) { s.at_end.reach = 0.2; }, "undecided", "may or may not recover"},
      {[](S& s) { s.final_loss = s.best_loss = 1, s.fall = -1; }, "undecided", "memorises"},
      {[](S& s) { s.rounding.weights_unchanged = 0.95; }, "undecided", "too small for bfloat16"},
      {[](S& s) { s.rounding.underflow_at.name = "block 3"; }, "dead",
       "to 0 in block 3 and all earlier blocks"},
      {[](S& s) { s.rounding.overflow_at.name = "block 3"; }, "unstable", "in block 3 overflowed"},
      {[](S& s) { s.rounding.keeps_overflowing = true; }, "undecided", "scale is still falling"},
      {[](S& s) { s.rounding.keeps_overflowing = s.rounding.has_fixed_scale = true; }, "unstable",
       "lower --loss-scale"},
      {[](S& s) { s.lr = 0; }, "dead", "rate is 0"},
      {[](S& s) {
         s.at_end = {1e-3, 0.05};
       },
       "dead", "are unlikely to help; try a lower learning rate"},
      {[](S& s) {
         s.at_end = {1e-3, 0.05}, s.one_stream = false;
       },
       "slow", "ten times as long"},
      {[](S& s) {
         s.at_start = s.at_end = {0.5, 1e-9};
       },
       "dead", "will not help; the signal was weak from the start"},
      {[](S& s) {
         s.at_end = {0, 1e-9}, s.final_logit = 1e4;
       },
       "unstable", "--qk-norm on"},
      {[](S& s) { s.initial_logit = s.final_logit = 1e5; }, "slow", "ten times as long"},
      {[](S& s) { s.at_end.spread = 1e-3, s.stream_growth = 1e4; }, "unstable",
       "variance by 10000"},
      {[](S& s) { s.update = 0.02, s.fall = -0.1, s.tokens = 256; }, "unstable", "by 2%"},
      {[](S& s) { s.update = 0.02, s.fall = -0.1, s.tokens = 8; }, "slow", "ten times as long"},
      {[](S& s) { s.verdict = "diverged", s.failure_step = 0; }, "unstable", "no learning rate"},
      {[](S& s) { s.verdict = "collapsed", s.best_loss = 2; }, "unstable", "fell to 2"},
      {[](S& s) { s.verdict = "probe"; }, "undecided", "20 steps or more"},
      {[](S& s) { s.verdict = "probe", s.at_end.reach = 1e-5; }, "dead",
       "1e-5 of the last block's"},
      {[](S& s) { train_to(s, 3), s.at_end.spread = 0; }, "dead", "the same vector"},
      {[](S& s) { train_to(s, 3); }, "healthy", "until it is below 2"},
      {[](S& s) { train_to(s, 3), s.final_logit = 2e3; }, "unstable", "logits grew from 4 to 2000"},
      {[](S& s) { train_to(s, 1), s.final_logit = 2e3; }, "healthy", "| attention logits grew"},
      {[](S& s) { train_to(s, 1), s.spikes = {25}; }, "healthy", "| the loss spiked at step 25"},
      {[](S& s) {
         train_to(s, 1), s.spikes = {25, 33};
       },
       "unstable", "spiked 2 times"},
      {[](S& s) { train_to(s, 3), s.best_loss = 2; }, "unstable", "then rose to 3"},
  };
  for (const Case& one : cases) {
    Symptoms run = on_the_plateau();
    one.change(run);
    const Diagnosis diagnosis = diagnose(run);
    CAPTURE(&one - cases.data());
    CHECK(health_name(diagnosis.health) == one.health);
    CHECK_THAT(diagnosis.reason + " | " + diagnosis.warnings, Mentions(one.words));
  }
}

TEST_CASE("a spike counts once, and noise and a hard batch not at all") {
  std::vector<double> loss(60);
  for (size_t step = 0; step < loss.size(); ++step) loss[step] = 3 + 0.01 * (step % 3);
  loss[15] = loss[16] = loss[17] = loss[18] = loss[40] = 3.5;
  loss[30] = loss[31] = loss[32] = loss[33] =
      3.2;  // outside the noise, but under a tenth of the level
  loss[55] = HUGE_VAL;
  CHECK(loss_spikes(loss) == std::vector<int64_t>{15});
  for (size_t step = 0; step < loss.size(); ++step) loss[step] = 3 + 0.4 * (step % 3);
  CHECK(loss_spikes(loss).empty());
}

TEST_CASE("hard batches that fall together by chance are no spike") {
  std::mt19937 draws(2);
  std::vector<double> loss(2000);
  for (double& value : loss) value = draws() % 20 == 0 ? 5 : 3;
  REQUIRE(std::ranges::search_n(loss, 2, 5.0).size() == 2);
  CHECK(loss_spikes(loss).empty());
  loss[999] = 3;
  std::fill_n(loss.begin() + 1000, 8, 5);
  CHECK(loss_spikes(loss) == std::vector<int64_t>{1000});
}

}  // namespace depthscope::report
