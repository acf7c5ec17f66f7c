// The quickest claims of docs/findings.md, on narrower and shallower models.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "options/grid.hpp"
#include "support/catch.hpp"
#include "support/model_harness.hpp"
#include "support/own_scheme.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

RunOptions study_of(const std::string& scheme, int64_t depth, Arch arch = Arch::decoder) {
  RunOptions options = testing::tiny_options(scheme::builtin(scheme), arch);
  options.precision = Precision::float32;
  options.model.depth = options.model.encoder_depth = depth;
  options.model.width = 32;
  options.model.ffn = 64;
  options.data.vocab = 16;
  options.data.batch = 4;
  options.data.seq = 16;
  return options;
}

// A run of the model that most studies use, with these keys of a study file.
Results run_study(const std::string& keys) {
  const options::Study study = options::parse_study("seq = 16\n" + keys, "study.toml");
  return run(options::expand(study).runs.at(0).options);
}

Results run_narrow(const std::string& keys) { return run_study("width = 32\nffn = 64\n" + keys); }

bool has_trained(const Results& results) {
  return std::get<std::string>(results.attributes.at("verdict")) == "trained";
}

// Of the statistic's last value against depth, between 10 and 160 blocks, over three seeds.
double exponent(RunOptions options, const std::string& statistic) {
  double sum = 0;
  for (options.seed = 0; options.seed < 3; ++options.seed) {
    for (const int64_t depth : {10, 160}) {
      options.model.depth = options.model.encoder_depth = depth;
      sum += (depth == 10 ? -1 : 1) * std::log(run(options).data.at(statistic).back());
    }
  }
  return sum / 3 / std::log(16.0);
}

}  // namespace

TEST_CASE("Pre-LN's variance grows as N and its last gradient falls as 1/sqrt(N); Post-LN's stays",
          "[claims]") {
  CHECK(exponent(study_of("pre-ln", 1), "stream_variance") == Approx(1).margin(0.15));
  CHECK(exponent(study_of("pre-ln", 1), "matrix_grad_norm") ==
        Approx(-0.5).margin(0.2));  // of `down`
  CHECK(exponent(study_of("post-ln", 1), "matrix_grad_norm") == Approx(0).margin(0.2));
}

TEST_CASE("Post-LN's tokens collapse at initialisation, and DeepNorm's do not", "[claims]") {
  CHECK(run(study_of("post-ln", 100)).data.at("token_similarity").back() > 0.999);
  CHECK(run(study_of("deepnorm", 100)).data.at("token_similarity").back() < 0.4);
}

TEST_CASE("DeepNorm's first update is level with depth only under SGD on the matrices",
          "[claims]") {
  const auto update = [](const std::string& scheme, const std::string& optimizer, Trained trained) {
    RunOptions options = study_of(scheme, 1);
    options.training = {.steps = 1,
                        .optimizer = optimizer,
                        .lr = optimizer == "sgd" ? 1e-4 : 1e-6,
                        .train = trained};
    options.precision = Precision::float64;  // such updates are below float32's rounding
    return exponent(options, "model_update");
  };
  CHECK(update("deepnorm", "sgd", Trained::matrices) == Approx(0).margin(0.15));
  CHECK(update("deepnorm", "sgd", Trained::all) > 0.6);
  CHECK(update("deepnorm", "adam", Trained::matrices) > 0.35);
  CHECK(update("post-ln", "sgd", Trained::matrices) > 0.6);
}

TEST_CASE("at 48 blocks DeepNorm trains and Post-LN stalls", "[claims]") {
  for (const auto& [scheme, verdict] : {std::pair("deepnorm", "trained"), {"post-ln", "stalled"}}) {
    RunOptions options = study_of(scheme, 48);
    options.training = {.steps = 60, .lr = 1e-3};
    CHECK(std::get<std::string>(run(options).attributes.at("verdict")) == verdict);
  }
}

TEST_CASE("at 48 blocks ResiDual is slow, and not dead", "[claims]") {
  const std::string keys = "scheme = 'residual-dual'\ndepth = 48\nlr = 1e-3\nsteps = ";
  CHECK_FALSE(has_trained(run_narrow(keys + "40")));
  CHECK(has_trained(run_narrow(keys + "300")));
}

TEST_CASE("a learning rate that trains a narrow model trains a wider model only under muP",
          "[claims]") {
  const std::string keys = "scheme = 'deepnorm'\ndepth = 8\nsteps = 30\nlr = 1e-2\nwidth = ";
  CHECK(has_trained(run_study(keys + "32")));
  CHECK_FALSE(has_trained(run_study(keys + "256")));
  CHECK(has_trained(run_study(keys + "256\nmup-base-width = 32")));
  CHECK_FALSE(has_trained(run_study(keys + "256\nproxy-width = 32")));
}

TEST_CASE("a bfloat16 stream loses DeepNorm's branches with depth, and a float32 stream does not",
          "[claims]") {
  const auto lost = [](const std::string& precision, int depth) {
    const Results results = run_narrow(
        fmt::format("scheme = 'deepnorm'\nstats = 'all+rounding'\nprecision = '{}'\ndepth = {}",
                    precision, depth));
    const std::vector<double>& shares = results.data.at("residual_unchanged");
    return std::reduce(shares.begin(), shares.end()) / static_cast<double>(shares.size());
  };
  CHECK(lost("bf16", 12) < 0.1);
  CHECK(lost("bf16", 192) > 0.35);
  CHECK(lost("bf16-mixed", 192) < 0.001);
}

TEST_CASE("training makes HC's composite gain explode, and leaves mHC's streams alike",
          "[claims]") {
  const std::string keys = "depth = 12\nsteps = 150\nlr = 1e-2\nscheme = ";
  CHECK(run_narrow(keys + "'hc'").data.at("composite_gain").back() > 20);
  const Results constrained = run_narrow(keys + "'mhc'");
  CHECK(constrained.data.at("composite_gain").back() == Approx(1).margin(0.01));
  CHECK(constrained.data.at("stream_cosine").back() > 0.9);
}

TEST_CASE("qk-norm stops attention logits from growing at a high learning rate", "[claims]") {
  const auto largest_logit = [](const std::string& qk_norm) {
    const Results results =
        run_narrow("scheme = 'pre-ln'\ndepth = 4\nsteps = 200\nlr = 0.1\nqk-norm = " + qk_norm);
    const std::vector<double>& logits = results.data.at("attention_max_logit");
    return std::accumulate(logits.begin(), logits.end(), 0.0,
                           [](double a, double b) { return std::fmax(a, b); });
  };
  CHECK(largest_logit("false") > 20 * largest_logit("true"));
}

TEST_CASE("the variance of a looped model is level only if its branches are divided by R",
          "[claims]") {
  const auto growth = [](const std::string& divisor) {
    RunOptions options = study_of("pre-ln", 1);
    options.model.scheme = testing::own_scheme("update = 'x + f(norm(x))/" + divisor + "'");
    options.model.unique_blocks = 2;
    return exponent(options, "stream_variance");
  };
  CHECK(growth("1") == Approx(2).margin(0.3));
  CHECK(growth("sqrt(loops)") == Approx(1).margin(0.3));
  CHECK(growth("loops") == Approx(0).margin(0.05));
}

}  // namespace depthscope::train
