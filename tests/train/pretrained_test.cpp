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

TEST_CASE("a probe that streams a large vocabulary finds the gradient that training holds") {
  RunOptions options = testing::builtin_options("pre-ln", "depth = 1\nstats = 'basic'");
  options.data.vocab = 4200;
  options.model.tie_embeddings = GENERATE(false, true);
  const Results probe = run(options);
  options.training.steps = 1;
  const Results training = run(options);
  CHECK(probe.attributes.at("parameters") == training.attributes.at("parameters"));
  CHECK(probe.data.at("loss").at(0) == training.data.at("loss").at(0));
  CHECK(probe.data.at("grad_norm").at(0) ==
        Approx(training.data.at("grad_norm").at(0)).epsilon(1e-13));
}

}  // namespace depthscope::train
