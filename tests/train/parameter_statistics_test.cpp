#include <numeric>

#include "data/task.hpp"
#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "support/model_harness.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

double squares_of(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += std::isnan(value) ? 0 : value * value;
  return sum;
}

}  // namespace

TEST_CASE("the parts outside the blocks make up the rest of the gradient's norm") {
  RunOptions options = testing::builtin_options("pre-ln", "depth = 2\npositions = 'learned'");
  options.model.arch = GENERATE(Arch::decoder, Arch::encoder_decoder);
  options.model.tie_embeddings = GENERATE(false, true);
  options.data.vocab = GENERATE(7, 9000);
  options.record.stats.add("parameters");
  const Results results = run(options);
  double squares = 0;
  for (const char* part : {"embedding", "final_norm", "head", "param"})
    squares += squares_of(results.data.at(part + std::string("_grad_norm")));
  const double whole = squares_of(results.data.at("grad_norm"));
  CHECK(squares == Approx(whole).epsilon(1e-9));
  CHECK(squares_of(results.data.at("parameter_grad_norm")) == Approx(whole).epsilon(1e-9));
  CHECK(std::isnan(results.data.at("head_grad_norm")[0]) == options.model.tie_embeddings);
}

TEST_CASE("each parameter has its own gradient's norm, and under SGD the update that follows") {
  RunOptions options = testing::builtin_options(
      "keel",
      "depth = 5\nunique_blocks = 2\nsteps = 1\noptimizer = 'sgd'\nlr = 0.1\n"
      "stats = 'all+parameters'");
  options.training.clip = GENERATE(0.0, 1e9);
  testing::ModelHarness harness(options);
  data::make_task(options)->fill(data::Split::train, 0, harness.batch);
  const std::vector<double> gradient = harness.gradient_and_loss();
  const std::vector<std::string> names = harness.model.parameters().names();
  const Results results = run(options);
  REQUIRE(results.data.at("parameter_grad_norm").size() == 2 * names.size());
  std::map<std::string, double> ratios;
  for (size_t i = 0; i < names.size(); ++i) {
    CAPTURE(names[i]);
    const std::span<const double> weights = harness.parameters.at(names[i]);
    const double norm = std::sqrt(squares_of(
        std::span(gradient).subspan(weights.data() - harness.weights.data(), weights.size())));
    CHECK(results.data.at("parameter_grad_norm")[i] == Approx(norm).margin(1e-12));
    if (squares_of(weights) == 0) continue;
    ratios[names[i]] = 0.1 * norm / std::sqrt(squares_of(weights));
    CHECK(results.data.at("parameter_update_ratio")[names.size() + i] == Approx(ratios[names[i]]));
  }
  CHECK(results.data.at("head_update_ratio")[1] == Approx(ratios.at("head.weight")));
  CHECK(results.data.at("embedding_update_ratio")[1] == Approx(ratios.at("decoder.embed.weight")));
  // Step 1, the attention of block 3, which is that of block 1, and its matrix v.
  CHECK(results.data.at("matrix_update_ratio")[(10 + 6) * 6 + 2] ==
        Approx(ratios.at("decoder.blocks.1.attn.v.weight")));
}

TEST_CASE("the rows of a large embedding that no token has used count in its update ratio") {
  RunOptions options = testing::builtin_options("pre-ln", "depth = 1\nsteps = 2");
  options.data.vocab = 9000;
  const double resting = run(options).data.at("embedding_update_ratio")[2];
  options.training.weight_decay = 1e-12;  // which makes every row take part
  CHECK(resting == Approx(run(options).data.at("embedding_update_ratio")[2]).epsilon(1e-6));
}

}  // namespace depthscope::train
