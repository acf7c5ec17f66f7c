// The calibration tests the limits. This tests that each rule is reached, and what it points to.
#include <cmath>
#include <functional>
#include <random>

#include "diagnosis/account.hpp"
#include "diagnosis/advice.hpp"
#include "diagnosis/pace.hpp"
#include "diagnosis/spikes.hpp"
#include "support/catch.hpp"

namespace depthscope::diagnosis {
namespace {

using stats::Vitals;
using S = Symptoms;

// Alive after 100 steps, and on the plateau of a task whose baseline is 4.
Symptoms on_the_plateau() {
  const Vitals calm{.attention_logit = 4,
                    .attention_layer = 5,
                    .stream_variance = 2,
                    .gradient_reach = 1,
                    .held_out_loss = 4.05,
                    .token_spread = 0.1};
  return {.verdict = "stalled",
          .steps = 100,
          .stacks = {{"", 0, 4, 2}},
          .optimizer = "adam",
          .lr = 1e-3,
          .width = 32,
          .vocab = 64,
          .loss = std::vector(101, 4.05),
          .vitals = std::vector(101, calm),
          .baseline_loss = 4,
          .one_token_loss = 2,
          .eval_loss = 4.05,
          .has_held_out = true,
          .first_held_out = 4.05,
          .last_held_out = 4.05};
}

void set_from(S& run, int64_t step, double Vitals::*vital, double value) {
  for (; step < std::ssize(run.vitals); ++step) run.vitals[step].*vital = value;
}

void set_loss_from(S& run, int64_t step, double loss) {
  std::fill(run.loss.begin() + step, run.loss.end(), loss);
  run.eval_loss = run.last_held_out = loss;
}

void train_to(S& run, double loss, int64_t step = 20) {
  run.verdict = "trained";
  set_loss_from(run, step, loss);
}

void blow_up_at(S& run, int64_t step) {
  run.verdict = "diverged";
  set_loss_from(run, step, 50);
}

std::vector<SignKind> kinds_in(const Diagnosis& diagnosis) {
  std::vector<SignKind> kinds;
  kinds.reserve(diagnosis.signs.size());
  for (const Sign& sign : diagnosis.signs) kinds.push_back(sign.kind);
  return kinds;
}

}  // namespace

TEST_CASE("a router's signs warn a run that trains, and bring advice if it has no balance loss") {
  S run = on_the_plateau();
  train_to(run, 2);
  set_from(run, 0, &Vitals::router_collapse, 0.2);
  set_from(run, 0, &Vitals::dead_experts, 0.125);
  run.balance_loss = 0;
  CHECK(diagnose(run).signs.empty());
  CHECK(advise(run, diagnose(run)).flags.empty());
  set_from(run, 30, &Vitals::router_collapse, 0.9);
  set_from(run, 30, &Vitals::router_layer, 5);
  set_from(run, 60, &Vitals::dead_experts, 0.25);
  const Diagnosis diagnosis = diagnose(run);
  CHECK(diagnosis.health() == Health::healthy);
  REQUIRE(kinds_in(diagnosis) == std::vector{SignKind::router_collapse, SignKind::dead_experts});
  CHECK(diagnosis.signs[0].block == "block 2");
  CHECK(diagnosis.signs[1].step == 60);
  CHECK(advise(run, diagnosis).flags == "--balance-loss 0.01");
  run.balance_loss = 0.01;
  CHECK(advise(run, diagnosis).flags.empty());
}

TEST_CASE("a router's signs are named however many others came before them") {
  S run = on_the_plateau();
  set_from(run, 10, &Vitals::token_spread, 1e-9);
  set_from(run, 20, &Vitals::gradient_reach, 1e-9);
  set_from(run, 30, &Vitals::attention_logit, 1e6);
  set_from(run, 40, &Vitals::router_collapse, 0.9);
  const Diagnosis diagnosis = diagnose(run);
  REQUIRE(diagnosis.signs.size() == 4);
  CHECK(account_of(run, diagnosis).signs.ends_with(", collapsed router"));
}

TEST_CASE("a router's losses can hide a lost signal, so Post-LN with them is not called slow") {
  S run = on_the_plateau();
  run.overwriting = 4;
  run.balance_loss = 0.01;
  CHECK(diagnose(run).rule == Rule::learning);
  set_from(run, 0, &Vitals::router_collapse, 0.2);
  CHECK(diagnose(run).rule == Rule::fading_signal);
  run.balance_loss = 0;
  CHECK(diagnose(run).rule == Rule::learning);
}

TEST_CASE("a failure is certain only once it is deep, and late enough") {
  S run = on_the_plateau();
  const auto certain_of = [&](int64_t steps) {
    run.steps = steps;
    return certain_failure(run);
  };
  CHECK(!certain_of(101));
  SECTION("a lost signal") {
    set_from(run, 10, &Vitals::token_spread, 1e-9);
    CHECK(!certain_of(101));
    set_from(run, 10, &Vitals::gradient_reach, 1e-9);
    CHECK(certain_of(2000) == Rule::lost_signal);
    CHECK(!certain_of(2100));
  }
  SECTION("large logits") {
    set_from(run, 10, &Vitals::attention_logit, 5e3);
    CHECK(certain_of(140) == Rule::logit_growth);
    CHECK(!certain_of(160));
    set_loss_from(run, 50, 3.5);
    CHECK(!certain_of(140));
  }
  SECTION("a loss that has blown up") {
    set_loss_from(run, 50, 50);
    CHECK(certain_of(290) == Rule::blow_up);
    CHECK(!certain_of(310));
  }
}

TEST_CASE("each rule is reached, and has its advice") {
  struct Case {
    std::function<void(S&)> change;
    Rule rule;
    std::string flags = {};
  };
  const auto logit = &Vitals::attention_logit, reach = &Vitals::gradient_reach;
  const auto spread = &Vitals::token_spread;
  const std::string lower = "--lr 3e-4 --steps 1300";
  const std::vector<Case> cases{
      {[](S&) {}, Rule::learning, "--steps 1000"},
      {[](S& s) { s.lr = 1e-4; }, Rule::learning, "--steps 3800"},
      {[](S& s) { s.one_token_loss = 4; }, Rule::learning, "--steps 1900"},
      {[](S& s) { s.lr = 1e-6; }, Rule::rate_too_low, "--lr 0.002 --steps 190"},
      {[](S& s) { s.lr = 0; }, Rule::zero_rate, "--lr 0.002 --steps 190"},
      {[](S& s) { s.verdict = "interrupted"; }, Rule::interrupted},
      {[](S& s) { s.verdict = "probe"; }, Rule::too_short},
      {[](S& s) { s.baseline_loss = kNone; }, Rule::no_reference},
      {[=](S& s) { s.is_watched = true, set_from(s, 0, logit, kNone); }, Rule::no_vitals},
      {[=](S& s) { s.is_watched = true, set_from(s, 0, logit, kNone), train_to(s, 2); },
       Rule::trained},
      {[](S& s) { s.last_held_out = 4.5; }, Rule::no_progress},
      {[](S& s) { set_loss_from(s, 20, 1), s.eval_loss = s.last_held_out = 4.1; }, Rule::memorises},
      {[](S& s) { s.is_pretrained = true, s.last_held_out = 5; }, Rule::damaged, "--lr 3e-5"},
      {[](S& s) { s.is_pretrained = true, s.eval_loss = 3; }, Rule::trained},
      {[](S& s) { s.precision = "bf16-true", s.vitals[100].weights_unchanged = 0.95; },
       Rule::frozen_weights, "--precision bf16 --steps 380"},
      {[](S& s) { s.skipped.assign(101, 1); }, Rule::loss_scale_settling},
      {[](S& s) { s.skipped.assign(101, 1), s.has_fixed_loss_scale = true; },
       Rule::loss_scale_too_high, "--loss-scale dynamic --steps 380"},
      {[](S& s) { s.underflow_at = "block 3"; }, Rule::lost_signal, lower},
      {[=](S& s) { set_from(s, 50, reach, 1e-9); }, Rule::lost_signal, lower},
      {[=](S& s) { set_from(s, 0, reach, 1e-9), s.overwriting = 30; }, Rule::lost_signal,
       "--scheme pre-ln --steps 380"},
      {[](S& s) { s.overwriting = 12; }, Rule::fading_signal, "--scheme pre-ln --steps 380"},
      {[=](S& s) { train_to(s, 3), set_from(s, 90, spread, 0); }, Rule::lost_signal, lower},
      {[=](S& s) { set_from(s, 50, reach, 0.02), set_from(s, 50, spread, 2e-4); },
       Rule::fading_signal, lower},
      {[=](S& s) {
         set_from(s, 50, reach, 0.02), set_from(s, 50, spread, 1e-5), s.one_stream = false;
       },
       Rule::learning, "--steps 1000"},
      {[=](S& s) { set_from(s, 50, logit, 1e4); }, Rule::logit_growth, lower},
      {[=](S& s) { set_from(s, 0, logit, 2e4), set_from(s, 50, logit, 5e4); }, Rule::no_progress},
      {[=](S& s) { train_to(s, 3.5), set_from(s, 50, logit, 2e3); }, Rule::logit_growth, lower},
      {[=](S& s) { train_to(s, 2.5), set_from(s, 50, logit, 2e3); }, Rule::trained},
      {[=](S& s) { set_from(s, 50, spread, 1e-3), set_from(s, 9, &Vitals::stream_variance, 1e6); },
       Rule::stream_growth, lower},
      {[](S& s) { blow_up_at(s, 60); }, Rule::blow_up, lower},
      {[](S& s) { s.verdict = "diverged", s.failure_step = 0; }, Rule::blow_up},
      {[](S& s) { train_to(s, 2), set_loss_from(s, 70, 3); }, Rule::lost_progress, lower},
      {[](S& s) {
         train_to(s, 3.5), s.spikes = {25, 33};
       },
       Rule::lost_progress, lower},
  };
  std::set<Rule> reached;
  for (const Case& one : cases) {
    Symptoms run = on_the_plateau();
    one.change(run);
    const Diagnosis diagnosis = diagnose(run);
    CAPTURE(&one - cases.data());
    CHECK(std::string(rule_name(diagnosis.rule)) == rule_name(one.rule));
    CHECK(advise(run, diagnosis).flags == one.flags);
    CHECK_THAT(account_of(run, diagnosis).evidence, Mentions(".") && !Mentions("  "));
    reached.insert(one.rule);
  }
  CHECK(reached.size() == size_t(Rule::learning) + 1);
}

TEST_CASE("a sign dates from its last episode, and names the block where that began") {
  Symptoms run = on_the_plateau();
  set_from(run, 10, &Vitals::attention_logit, 5e3);
  set_from(run, 20, &Vitals::attention_logit, 4);
  set_from(run, 60, &Vitals::attention_logit, 5e3);
  run.vitals[70].attention_logit = 200;  // just inside the limit
  set_from(run, 61, &Vitals::attention_layer, 0);
  const Sign sign = diagnose(run).signs.at(0);
  CHECK(std::tuple(sign.step, sign.block, sign.value) == std::tuple(60, "block 2", 5e3));
}

TEST_CASE("a cause comes before its effect, and is absent from the healthy past") {
  const auto [logits_from, first] = GENERATE(table<int64_t, SignKind>(
      {{55, SignKind::attention_logits}, {65, SignKind::loss_rise}, {5, SignKind::loss_rise}}));
  Symptoms run = on_the_plateau();
  train_to(run, 2);
  blow_up_at(run, 60);
  set_from(run, logits_from, &Vitals::attention_logit, 1e4);
  const Diagnosis diagnosis = diagnose(run);
  CHECK(diagnosis.find(SignKind::loss_rise)->step == 60);
  CHECK(first_sign(run, diagnosis)->kind == first);
  const bool blames_logits =
      account_of(run, diagnosis).reason().find("logits") != std::string::npos;
  CHECK(blames_logits == (first == SignKind::attention_logits));
}

TEST_CASE("a loss that starts high has not risen before its best") {
  Symptoms run = on_the_plateau();
  set_loss_from(run, 0, 24);
  train_to(run, 3);
  set_loss_from(run, 80, 3.6);
  const Diagnosis diagnosis = diagnose(run);
  CHECK(kinds_in(diagnosis) == std::vector{SignKind::high_initial_loss, SignKind::loss_rise});
  CHECK(first_sign(run, diagnosis)->step == 80);
}

TEST_CASE("a run that trains well is warned of its logits, but not of its stream") {
  Symptoms run = on_the_plateau();
  train_to(run, 2);
  set_from(run, 30, &Vitals::stream_variance, 1e9);
  set_from(run, 30, &Vitals::gradient_reach, 1e5);
  CHECK(diagnose(run).signs.empty());
  set_from(run, 30, &Vitals::attention_logit, 400);
  CHECK(kinds_in(diagnose(run)) == std::vector{SignKind::attention_logits});
}

TEST_CASE("the forecast of steps allows for the warm-up and the decay") {
  Symptoms run = on_the_plateau();
  run.width = 12;  // so that the rates must add up to 1
  CHECK(steps_to_train(run, 1e-3) == 1000);
  run.warmup = 1000;
  CHECK(steps_to_train(run, 1e-3) == 1500);
  run.warmup = 8000;  // 4,000 steps reach half the peak, and have a quarter of it on average
  CHECK(steps_to_train(run, 1e-3) == 4000);
  run.warmup = 0;
  run.decays = true;
  CHECK(steps_to_train(run, 1e-3) == 2000);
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

}  // namespace depthscope::diagnosis
