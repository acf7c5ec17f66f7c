// Released weights and large vocabularies in whole runs. analysis/tests/test_families.py has the
// comparison with transformers.
#include <fmt/format.h>

#include "options/grid.hpp"
#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

RunOptions stored_checkpoint(const std::string& name, const std::string& keys) {
  const std::string study = fmt::format(
      "pretrained = '{}'\ntokens = 'tokens.npy'\nbatch = 2\nseq = 34\n"
      "stats = 'all+skip_loss+centred_token_similarity'\n{}",
      name, keys);
  const char* const file = DEPTHSCOPE_SOURCE_DIR "/tests/reference/families/study.toml";
  return options::expand(options::parse_study(study, file)).runs.at(0).options;
}

}  // namespace

TEST_CASE("a pretrained model keeps its bits under any threads and memory cap", "[threads]") {
  const std::string name = GENERATE("gpt2-large-vocab", "gpt_neox", "gemma2", "roberta");
  const RunOptions options = stored_checkpoint(name, GENERATE("steps = 0", "steps = 1"));
  CAPTURE(name, options.training.steps);
  const auto want = run(options).bits();
  CHECK((run(options, 3, 0).bits() == want));
}

TEST_CASE("a pretrained model is rounded alike in a probe and in training", "[threads]") {
  const std::string name = GENERATE("gpt2-large-vocab", "gpt_neox", "gemma2", "roberta");
  RunOptions options = stored_checkpoint(name, "precision = 'bf16-true'");
  options.record.stats = stats::Selection::basic().add("rounding_error");
  const Results probe = run(options, 2);
  options.training.steps = 1;
  const std::vector<double>& errors = probe.data.at("rounding_error");
  CAPTURE(name);
  CHECK(errors.back() == run(options).data.at("rounding_error").at(errors.size() - 1));
  CHECK(errors.back() == Approx(0.02).margin(0.018));
}

TEST_CASE("a probe's one pass gives the held-out statistics that a second pass would") {
  RunOptions options = stored_checkpoint("llama", "z_loss = 0.1");
  const Results two_passes = run(options);
  options.record.stats = stats::Selection::all();
  for (const auto& [name, bits] : run(options).bits()) {
    CAPTURE(name);
    CHECK(bits == two_passes.bits().at(name));
  }
}

TEST_CASE("skip_loss is the same when only some blocks' inputs are kept") {
  const RunOptions options = testing::builtin_options(
      "gpt-neox", "arch = 'encoder-decoder'\ndepth = 12\nstats = 'basic+skip_loss'");
  REQUIRE(estimate(options, 0, 1).strategy.find("1 input in") != std::string::npos);
  CHECK((run(options, 2, 0).bits() == run(options).bits()));
}

TEST_CASE("a probe that streams a large vocabulary finds the gradient that training holds",
          "[threads]") {
  // At the greater width the head makes its logits once, with two bands of rows. An encoder has
  // rows without a target.
  RunOptions options =
      testing::builtin_options("pre-ln", "depth = 1\nstats = 'basic'\nz_loss = 0.01");
  options.data.vocab = 4200;
  options.data.seq = 66;
  options.model.width = GENERATE(6, 44);
  options.model.tie_embeddings = GENERATE(false, true);
  options.model.arch = options.model.tie_embeddings ? Arch::decoder : Arch::encoder;
  const Results probe = run(options);
  CHECK((run(options, 3).bits() == probe.bits()));
  options.training.steps = 1;
  const Results training = run(options);
  CHECK(probe.attributes.at("parameters") == training.attributes.at("parameters"));
  CHECK(probe.data.at("loss").at(0) == training.data.at("loss").at(0));
  for (const char* name : {"grad_norm", "param_grad_norm"}) {
    CHECK(probe.data.at(name).at(0) == Approx(training.data.at(name).at(0)).epsilon(1e-12));
  }
}

TEST_CASE("a wide model that keeps only its products keeps its bits", "[threads]") {
  RunOptions options = testing::builtin_options("pre-ln", "depth = 3\nactivation = 'swiglu'");
  options.precision = Precision::float32;
  options.model.width = 420;
  options.data.batch = 1;
  const Estimate ample = estimate(options, kPlenty, 2);
  REQUIRE(ample.strategy == "keep 100% of products, streamed");
  REQUIRE(estimate(options, ample.bytes - 1, 2).strategy == "keep 60% of products, streamed");
  const auto want = run(options, 1, 0).bits();
  CHECK((run(options, 2).bits() == want));
  CHECK((run(options, 2, ample.bytes - 1).bits() == want));
}

}  // namespace depthscope::train
