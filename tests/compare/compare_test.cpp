#include <cmath>
#include <sstream>

#include "base/error.hpp"
#include "compare/made_up_runs.hpp"
#include "render/text_layout.hpp"
#include "support/catch.hpp"

namespace depthscope::compare {
namespace {

// Student's t at 97.5% with 1 and 2 degrees of freedom: tan(0.475 pi) and 0.95 sqrt(2 / 0.0975).
constexpr double kT1 = 12.706205;
constexpr double kT2 = 4.302653;

void check_estimate(const Estimate& estimate, double mean, double half_width, int64_t count) {
  CHECK(estimate.mean == Approx(mean).margin(1e-12));
  CHECK(estimate.low == Approx(mean - half_width).margin(1e-12));
  CHECK(estimate.high == Approx(mean + half_width).margin(1e-12));
  CHECK(estimate.count == count);
}

std::vector<std::string> column(const Table& table, const std::string& name) {
  std::vector<std::string> cells;
  for (const Row& row : table) cells.push_back(row.text(name));
  return cells;
}

std::string as_text(const Comparison& comparison) {
  std::ostringstream out;
  write_text(out, comparison, table_names());
  return out.str();
}

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

using Names = std::vector<std::string>;

}  // namespace

TEST_CASE("means and intervals match worked values") {
  check_estimate(arithmetic_mean(std::vector{1.0, 2.0, kNone, 3.0}), 2, kT2 / std::sqrt(3), 3);
  const Estimate geometric = geometric_mean(std::vector{1.0, 4.0, HUGE_VAL});
  CHECK(geometric.mean == Approx(2));
  CHECK(geometric.high == Approx(2 * std::pow(2, kT1)));
  CHECK(geometric.low == Approx(2 / std::pow(2, kT1)));
  CHECK(geometric.count == 2);
  CHECK(geometric_mean(std::vector{1e-300, 1e300}).mean == Approx(1));
  CHECK(geometric_mean(std::vector{0.0, 4.0}).mean == 0);
  CHECK(std::isnan(arithmetic_mean(std::vector{5.0}).low));
  CHECK(std::isnan(arithmetic_mean({}).mean));
}

TEST_CASE("a power law is fitted on the logarithms") {
  // log2: x = 0, 1, 2 and y = 0, 2, 1 give the line 1/2 + x/2, with residuals -1/2, 1, -1/2.
  const PowerLaw law = fit_power_law(std::vector{1.0, 2.0, 4.0}, std::vector{1.0, 4.0, 2.0});
  CHECK(law.exponent == Approx(0.5));
  CHECK(law.prefactor == Approx(std::sqrt(2)));
  CHECK(law.scatter == Approx(std::pow(2, std::sqrt(0.5))));
}

TEST_CASE("diverged and interrupted runs are counted and not averaged in") {
  MadeUpStudy study;
  study.add({.seed = 0, .final_loss = 2});
  study.add({.seed = 1, .final_loss = 3});
  study.add({.seed = 2, .final_loss = 90, .verdict = "diverged"});
  study.add({.seed = 3, .final_loss = 3.9, .attributes = {{"status", "interrupted"}}});
  const Row group = study.table("groups").at(0);
  CHECK(group.number("runs") == 4);
  CHECK(group.number("trained") == 2);
  CHECK(group.number("beat_one_token") == 1);
  check_estimate(group.estimate("final_loss"), 2.5, kT1 / 2, 2);
  const std::string text = as_text(study.compared());
  CHECK(has(text, "2.500 ±6.353 n=2"));
  CHECK(group.text("outcome") == "2 healthy, 1 unstable, 1 interrupted");
  CHECK_THAT(text, !Mentions("trained,") && !Mentions("diverged") && !Mentions("verdict"));
}

TEST_CASE("groups go by options as given and by definition") {
  MadeUpStudy study;
  study.add({.final_loss = 9, .attributes = {{"status", "interrupted"}}});
  study.add({.given = {{"stats", "basic"}, {"record_every", "1"}}});
  study.add({.given = {{"width", "128"}}});
  study.add({.given = {{"width", "32"}}});
  study.add({.given = {{"set.alpha", "1"}}});
  study.add({.scheme = "mine", .attributes = {{"scheme_id", "mine-aa"}}});
  study.add(
      {.scheme = "mine", .attributes = {{"scheme_id", "mine-bb"}, {"sees_future", int64_t{1}}}});
  const Comparison comparison = study.compared();
  const Table& groups = comparison.tables.at("groups");
  CHECK(column(groups, "name") == Names{"deepnorm / width=32", "deepnorm / width=64",
                                        "deepnorm / alpha=1 width=64", "deepnorm / width=128",
                                        "mine-aa / width=64", "mine-bb / width=64"});
  CHECK(groups[1].number("runs") == 1);
  CHECK(groups[1].number("final_loss") == 2);
  CHECK(has(as_text(comparison), "leave out 1 duplicate file."));
  CHECK(groups[5].number("sees_future") == 1);
}

TEST_CASE("exponents are fitted per seed, across runs that differ only after that step") {
  MadeUpStudy study;
  for (const int64_t seed : {0, 1}) {
    for (const int64_t depth : {2, 8, 32, 128}) {
      const auto variance = [=](int64_t, int64_t layer) {
        return 3 * std::pow((layer + 1) / 2.0, 1 + seed);
      };
      study.add({.depth = depth,
                 .seed = seed,
                 .steps = depth,
                 .model_update = depth == 128 ? 0.6 : depth / 100.0,
                 .stats = {{"stream_variance", variance}}});
    }
  }
  const Table fits = study.table("fits");
  REQUIRE(column(fits, "quantity") == Names{"stream_variance:last", "matrix_grad_norm_down:last",
                                            "stream_grad_norm:ratio", "model_update"});
  check_estimate(fits[0].estimate("exponent"), 1.5, kT1 / 2, 2);
  CHECK(fits[0].number("prefactor") == Approx(3));
  CHECK(fits[1].number("exponent") == Approx(-0.5));
  CHECK(fits[1].number("prefactor") == Approx(6));
  CHECK(fits[3].number("exponent") == Approx(1));
  CHECK(fits[3].number("max_depth") == 32);
  CHECK(fits[3].text("note") == "2 values left out (saturated, above 0.5)");

  const Table later = study.table("fits", {.stats = {"stream_variance"}, .step = 2});
  REQUIRE(later.size() == 4);
  CHECK(std::isnan(later[0].number("exponent")));
  CHECK(later[0].text("note") == "no fit: fewer than 3 depths");
  CHECK_THROWS_WITH(study.compared({.stats = {"stream_varience"}}),
                    "--stat: none of these runs has recorded 'stream_varience'; did you mean "
                    "'stream_variance'?");
}

TEST_CASE("blocks to which a statistic does not apply are passed over, unless the step failed") {
  const auto from_block_two = [](int64_t, int64_t layer) { return layer < 4 ? kNone : layer; };
  const int64_t failure_step = GENERATE(-1, 0);
  MadeUpStudy study;
  study.add({.attributes = {{"failure_step", failure_step}},
             .stats = {{"norm_input_norm", from_block_two}}});
  for (const auto& [how, want] : {std::pair("max", 7.0), {"mean", 5.5}, {"first", 4.0}}) {
    const Table points = study.table("points", {.stats = {std::string("norm_input_norm:") + how}});
    const double value = points.at(0).number("value");
    CHECK((failure_step == 0 ? std::isnan(value) : value == Approx(want)));
  }
}

TEST_CASE("an exponential is not passed off as a power law") {
  MadeUpStudy study;
  const auto doubling = [](int64_t, int64_t layer) { return std::pow(2.0, layer); };
  for (const int64_t depth : {1, 4, 16}) {
    study.add({.depth = depth, .stats = {{"stream_variance", doubling}}});
  }
  const Table fits = study.table("fits");
  CHECK(fits[0].number("power_law") == 0);
  CHECK(fits[0].text("note") == "not a power law");
  CHECK(fits[1].number("power_law") == 1);
}

TEST_CASE("the bound that stands for an underflow gives no ratio") {
  MadeUpStudy study;
  const auto underflowing = [](int64_t, int64_t layer) {
    return layer == 0 ? std::numeric_limits<double>::min() : 1;
  };
  study.add({.depth = 3, .stats = {{"stream_grad_norm", underflowing}}});
  CHECK(study.table("groups").at(0).number("gradient_ratio_n") == 0);
}

TEST_CASE("an encoder-decoder is measured within each stack") {
  MadeUpStudy study;
  const auto rising = [](int64_t, int64_t layer) { return layer + 1.0; };
  study.add({.depth = 3,
             .stats = {{"stream_variance", rising}, {"stream_grad_norm", rising}},
             .encoder_depth = 2});
  const Row group = study.table("groups").at(0);
  CHECK(group.number("sublayers") == 13);
  CHECK(group.number("encoder_variance_growth") == Approx(4));
  CHECK(group.number("variance_growth") == Approx(13 / 5.0));
  CHECK(group.number("gradient_ratio") == Approx(5 / 13.0));
  const Table points = study.table("points", {.stats = {"stream_variance:mean"}});
  REQUIRE(column(points, "stack") == Names{"encoder", "decoder"});
  CHECK(points[0].number("value") == Approx(2.5));
  CHECK(points[1].number("value") == Approx(9));
  CHECK(has(as_text(study.compared()), "2+3"));
}

TEST_CASE("rates, depths and pairs") {
  MadeUpStudy study;
  for (const int64_t seed : {0, 1}) {
    study.add({"deepnorm", 4, seed, 3.0, "trained", 1e-4});
    study.add({"deepnorm", 4, seed, 1.0 + seed, "trained", 1e-3});
    study.add(
        {"deepnorm", 4, seed, seed == 0 ? kNone : 2.5, seed == 0 ? "diverged" : "trained", 1e-2});
    study.add({"post-ln", 4, seed, 3.5, "trained", 1e-4});
    study.add({"post-ln", 4, seed, 4.5, "stalled", 1e-3});
    study.add({"post-ln", 4, seed, 4.0, "stalled", 1e-2});
    study.add({"deepnorm", 8, seed, seed == 0 ? 3.9 : 3.5, seed == 0 ? "stalled" : "trained"});
  }
  const Comparison comparison = study.compared({.baseline = "Post_LN"});

  const Table& rates = comparison.tables.at("rates");
  REQUIRE(column(rates, "edge") == Names{"lowest", ""});
  CHECK(rates[0].number("sensitivity") == Approx((3.5 + 4 + 4) / 3 - 3.5));
  CHECK(rates[1].number("best_lr") == 1e-3);
  CHECK(rates[1].number("largest_trained_lr") == 1e-3);
  // Seed 0: (3 + 1 + 4)/3 - 1 = 5/3. Seed 1: (3 + 2 + 2.5)/3 - 2 = 1/2.
  check_estimate(rates[1].estimate("sensitivity"), 13.0 / 12, kT1 * 7 / 12, 2);

  const Row deepest = comparison.tables.at("deepest").at(1);
  CHECK(deepest.number("deepest_trained") == 4);
  CHECK(deepest.number("deepest_any_seed") == 8);
  CHECK(std::isnan(comparison.tables.at("deepest")[0].number("deepest_beat_one_token")));

  const Table& pairs = comparison.tables.at("pairs");
  REQUIRE(pairs.size() == 3);
  check_estimate(pairs[1].estimate("final_loss_difference"), -3, kT1 / 2, 2);
  CHECK(pairs[2].number("lost_to_divergence") == 1);
  CHECK(pairs[2].number("final_loss_difference") == -1.5);
  CHECK(has(as_text(comparison), "no counterpart for 1 setting."));

  const Table& best = comparison.tables.at("best-pairs");
  REQUIRE(best.size() == 1);
  CHECK(best[0].number("final_loss_difference") == -2);
  CHECK(best[0].text("baseline_edge") == "lowest");
  CHECK_THROWS_AS(study.compared({.baseline = "pre-ln"}), InputError);
}

TEST_CASE("a baseline pairs across labels and constants, and nothing else") {
  MadeUpStudy study;
  study.add({.scheme = "post-ln", .final_loss = 3, .label = "warm", .given = {{"warmup", "10"}}});
  study.add({.final_loss = 2});
  study.add({.final_loss = 2.25, .given = {{"set.alpha", "1"}}});
  study.add({.scheme = "pre-ln", .given = {{"width", "32"}}});
  CHECK(column(study.table("pairs", {.baseline = "warm"}), "differs") ==
        Names{"scheme warmup width", "scheme warmup", "scheme set.alpha warmup"});
  const Table pairs = study.table("pairs", {.baseline = "deepnorm"});
  REQUIRE(column(pairs, "differs") == Names{"scheme warmup", "set.alpha"});
  CHECK(pairs[1].number("final_loss_difference") == 0.25);
}

TEST_CASE("a run's first sign is the same in any company") {
  const auto logits = [](int64_t step, int64_t layer) {
    return step >= 3 && layer == 2 ? 2e4 : 1.0;
  };
  MadeUpStudy study;
  study.add({.final_loss = 3.5, .stats = {{"attention_max_logit", logits}}});
  const Row alone = study.table("runs").at(0);
  CHECK(alone.text("verdict") == "trained");
  CHECK(alone.text("rule") == "logit_growth");
  CHECK(alone.number("peak_attention_logit") == 2e4);
  CHECK_THAT(alone.text("evidence"), Mentions("logits") && Mentions("in block 1 at step 3"));

  study.add({.seed = 1, .stats = {{"attention_max_logit", logits}}});
  const Table runs = study.table("runs");
  REQUIRE(runs.at(1).text("diagnosis") == "healthy");
  for (const char* name : {"evidence", "events", "reason"}) {
    CHECK(runs.at(0).text(name) == alone.text(name));
  }
}

TEST_CASE("a verdict from earlier rules is corrected, and the reader told") {
  MadeUpStudy study;
  study.add({.final_loss = 2.8, .attributes = {{"eval_loss", 4.0}}});
  CHECK(study.table("runs").at(0).number("beat_one_token") == 0);
  CHECK(study.table("runs").at(0).text("verdict") == "stalled");
  CHECK(has(as_text(study.compared()), "another verdict"));
}

TEST_CASE("a slow run is no failure, and an unstable one sets no record") {
  const auto vanishing = [](int64_t, int64_t layer) { return std::pow(3.0, layer); };
  const auto logits = [](int64_t step, int64_t) { return step > 0 ? 1e5 : 1.0; };
  MadeUpStudy study;
  study.add({.depth = 2, .final_loss = 2, .attributes = {{"eval_loss", 3.0}}});
  study.add({.depth = 2, .final_loss = 2.5, .lr = 2e-3});
  study.add(
      {.depth = 2, .final_loss = 3.5, .lr = 4e-3, .stats = {{"attention_max_logit", logits}}});
  study.add({.depth = 4, .final_loss = 4, .verdict = "stalled"});
  study.add({.depth = 8,
             .final_loss = 4,
             .verdict = "stalled",
             .stats = {{"param_grad_norm", vanishing}}});
  const Comparison comparison = study.compared();
  const Row rates = comparison.tables.at("rates").at(0);
  for (const char* name : {"best_lr", "largest_stable_lr", "largest_trained_lr"}) {
    CHECK(rates.number(name) == 2e-3);
  }
  CHECK(comparison.answer.at(0).conclusion ==
        "deepnorm is slow at 4 blocks, but dead at 8 blocks "
        "and a learning rate of 0.001.");
}

TEST_CASE("the head is judged by what enters it, if a second stream goes there") {
  const auto alike = [](int64_t, int64_t) { return 1.0; };
  MadeUpStudy study;
  for (const char* scheme : {"post-ln", "residual-dual"}) {
    study.add({.scheme = scheme,
               .final_loss = 4,
               .verdict = "stalled",
               .stats = {{"token_similarity", alike}}});
  }
  CHECK(column(study.table("runs"), "diagnosis") == Names{"dead", "slow"});
}

TEST_CASE("any option can be the baseline or the axis") {
  MadeUpStudy study;
  for (const int64_t width : {128, 64, 16}) {
    const auto variance = [=](int64_t, int64_t) { return double(width * width); };
    for (const std::string qk_norm : {"on", "off"}) {
      study.add({.final_loss = (qk_norm == "on" ? 2 : 2.5) + double(width) / 128,
                 .given = {{"width", std::to_string(width)}, {"qk_norm", qk_norm}},
                 .attributes = {{"width", width}, {"qk_norm", qk_norm}},
                 .stats = {{"stream_variance", variance}}});
    }
  }
  const Comparison comparison = study.compared(
      {.baseline = "QK-norm=false", .stats = {"stream_variance"}, .against = "width"});
  const Table& pairs = comparison.tables.at("pairs");
  CHECK(column(pairs, "width") == Names{"16", "64", "128"});
  for (const Row& pair : pairs) CHECK(pair.number("final_loss_difference") == -0.5);
  const Table& fits = comparison.tables.at("fits");
  REQUIRE(column(fits, "name") == Names{"deepnorm / qk_norm=off", "deepnorm / qk_norm=on"});
  CHECK(fits[0].number("exponent") == Approx(2));
  CHECK(fits[0].number("max_x") == 128);
  CHECK(comparison.tables.at("stats").at(1).number("value") == Approx(64 * 64));
  CHECK(has(as_text(comparison), "Scaling with width"));

  CHECK(column(study.table("pairs", {.baseline = "width=6.4e1"}), "differs") == Names(4, "width"));
  CHECK_THROWS_WITH(study.compared({.baseline = "width=32"}),
                    Mentions("these runs have 16, 64, 128"));
  CHECK_THROWS_WITH(study.compared({.against = "qk-norm"}), Mentions("--baseline qk-norm=VALUE"));
  CHECK_THROWS_WITH(study.compared({.against = "widht"}), Mentions("did you mean 'width'?"));
}

TEST_CASE("a pair may also differ in what has no effect on one side") {
  MadeUpStudy study;
  study.add({});
  study.add({.given = {{"optimizer", "sgd"}, {"momentum", "0.9"}}});
  study.add({.given = {{"optimizer", "sgd"}, {"momentum", "0.9"}, {"clip", "1"}}});
  CHECK(column(study.table("pairs", {.baseline = "optimizer=adam"}), "differs") ==
        Names{"momentum optimizer"});
}

TEST_CASE("a network whose blocks do nothing is called nearly the identity") {
  MadeUpStudy study;
  const auto idle = [](int64_t, int64_t layer) { return layer == 0 ? 0.1 : 0.001; };
  study.add({.depth = 4, .stats = {{"angular_distance", idle}}});
  study.add({.depth = 40, .stats = {{"angular_distance", idle}}});
  const Table groups = study.table("groups");
  CHECK(groups[0].number("total_turn") == Approx(0.007));
  CHECK(groups[0].number("nearly_identity") == 1);
  CHECK(groups[1].number("nearly_identity") == 0);
}

TEST_CASE("a table that is too wide wraps its numbers before it breaks a name") {
  const std::string bracket = "0.004 (the nearest tried are 0.002 and 0.008)";
  std::ostringstream out;
  kTerminal.sheet(out, {{"Rates"},
                        {{"name", {"post-ln / optimizer=adam"}, Content::words},
                         {"best", {bracket}},
                         {"limit", {bracket}}},
                        ""});
  CHECK(has(out.str(), "optimizer=adam"));
}

TEST_CASE("labels stay text, and lines fit whatever they are") {
  CHECK(display_width("aé深") == 4);
  MadeUpStudy study;
  std::string wide;
  for (int i = 0; i < 80; ++i) wide += "深";
  int width = 0;
  for (const std::string& label : {std::string("=1+1,\"\x1b[2J\n"), std::string(300, 'x'), wide}) {
    ++width;
    for (const int64_t seed : {0, 1, 2}) {
      for (const double lr : {1.234e-5, 1.234e-3}) {
        study.add({"deepnorm",
                   4,
                   seed,
                   1e3 * seed,
                   seed == 2 ? "diverged" : "collapsed",
                   lr,
                   20,
                   label,
                   std::pow(1e-20, seed),
                   {{"width", std::to_string(width)}}});
      }
    }
  }
  const Comparison comparison = study.compared({.baseline = wide});
  std::istringstream text(as_text(comparison));
  CHECK_FALSE(has(text.str(), "\x1b"));
  for (std::string line; std::getline(text, line);) CHECK(display_width(line) <= 100);
  std::ostringstream csv;
  write_csv(csv, comparison.tables.at("groups"));
  CHECK(has(csv.str(), "\n\"'=1+1,\"\""));
}

}  // namespace depthscope::compare
