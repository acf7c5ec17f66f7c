#include "support/catch.hpp"
#include "support/model_harness.hpp"

namespace depthscope::testing {

TEST_CASE("DeltaNet beside attention agrees with finite differences, and cannot see the future") {
  RunOptions options = tiny_options(scheme::builtin(GENERATE("pre-ln", "sub-ln")));
  options.model.depth = 4;
  options.model.mixer = "deltanet";
  options.model.mixer_blocks = options::BlockPattern::parse("yn", "");
  options.model.mixer_key_heads = 1;
  options.model.mixer_value_size = 4;
  options.model.value_residual = true;
  ModelHarness model(options);
  CHECK(model.parameters.contains("decoder.blocks.2.attn.deltanet.q.weight"));
  CHECK_FALSE(model.parameters.contains("decoder.blocks.1.attn.value_mix.weight"));
  CHECK(model.parameters.contains("decoder.blocks.3.attn.value_mix.weight"));
  model.perturb();
  CHECK(model.gradient_error(3) < 1e-6);
  CHECK((model.gradient_and_loss() == model.gradient_and_loss({.threads = 3, .memory = 0})));

  model.batch.target[4] = -1;
  const double loss = model.objective().value();
  model.batch.input[4] = (model.batch.input[4] + 1) % 7;  // the last of the first sequence
  CHECK(model.objective().value() == loss);
}

}  // namespace depthscope::testing
