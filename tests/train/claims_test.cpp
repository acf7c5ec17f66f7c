// The quickest claims of docs/findings.md, on narrower and shallower models.
#include <cmath>

#include "support/catch.hpp"
#include "support/model_harness.hpp"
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

}  // namespace depthscope::train
