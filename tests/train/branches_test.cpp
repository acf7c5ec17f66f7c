// Experts, DeltaNet and attention's options in whole runs.
#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

RunOptions small_run(const std::string& scheme, const std::string& keys) {
  RunOptions options = testing::builtin_options(scheme, "depth = 4\nsteps = 4\nlr = 0.01\n" + keys);
  options.precision = Precision::float32;
  options.model.width = 18;
  options.model.ffn = 21;
  options.data.batch = 2;
  options.data.seq = 37;
  return options;
}

}  // namespace

TEST_CASE("every branch keeps its bits under any threads, memory cap and interruption",
          "[threads]") {
  const std::string keys = GENERATE(
      "experts = 5\nbalance_loss = 0.01\nshared_expert = 9\nshared_expert_gate = "
      "true\nrouter_z_loss = 0.01",
      "experts = 3\nrouter = 'sigmoid'\nbalance_rate = 0.01\nactivation = 'swiglu'\n"
      "unique_blocks = 2\nexpert_blocks = 'ny'\noptimizer = 'muon'\nclip = 0.1\naccumulate = 2",
      "mixer = 'deltanet'\nmixer_blocks = 'yn'\nattention_gate = 'head'\nattention_sinks = true\n"
      "value_residual = true\nstats = 'all+skip_loss'");
  RunOptions options = small_run("sub-ln", keys);
  options.precision = GENERATE(Precision::float32, Precision::bf16_true, Precision::fp16_mixed);
  options.loss_scale = scales_loss(options.precision) ? 16 : 0;
  CAPTURE(keys, options.precision);
  const Results want = run(options);
  REQUIRE(want.failure() == " -1 -1");
  CHECK((run(options, 2).bits() == want.bits()));
  CHECK((run(options, 5, 0).bits() == want.bits()));
  CHECK((interrupted_after(3, options).bits() == want.bits()));
}

TEST_CASE("equal scores choose the first experts, and the others die", "[threads]") {
  // A branch whose input is 0 has logits of 0, and its router gets no gradient.
  RunOptions options = small_run("pre-ln", "experts = 8");
  options.model.scheme = testing::own_scheme("update = 'x + f(0*x)'");
  options.training.steps = 30;
  options.record.record_every = 1;
  const Results results = run(options, 3);
  CHECK(results.data.at("router_collapse").back() == Approx(1));
  CHECK(results.data.at("expert_max_violation").back() == 3);
  CHECK(results.data.at("router_entropy").back() == Approx(std::log(8)));
  // An even load gives each 74 × 2/8 tokens a step, which makes 500 with the 28th.
  const std::vector<double>& dead = results.data.at("expert_dead_share");
  CHECK(std::isnan(dead.at(26 * 8 + 7)));
  CHECK(dead.at(27 * 8 + 7) == 0.75);
  CHECK((interrupted_after(20, options).bits() == results.bits()));

  options.model.balance_rate = 0.01;
  CHECK(run(options).data.at("expert_dead_share").back() == 0);
}

TEST_CASE("a router's losses change the gradient, and not the recorded loss") {
  RunOptions options = small_run("pre-ln", "experts = 4");
  const Results without = run(options);
  options.training.auxiliary = GENERATE(AuxiliaryLosses{0, 1, 0}, AuxiliaryLosses{0, 0, 1});
  const Results with = run(options);
  CHECK(with.data.at("loss").front() == without.data.at("loss").front());
  CHECK(with.data.at("grad_norm").front() > 1.01 * without.data.at("grad_norm").front());
}

TEST_CASE(
    "a probe holds the experts of one block, and DeltaNet's memory is linear in the sequence") {
  const auto least_bytes = [](const std::string& keys, int64_t seq) {
    RunOptions options = small_run("pre-ln", keys);
    options.training.steps = 0;
    options.model.width = 256;
    options.model.ffn = 512;
    options.data.seq = seq;
    return double(estimate(options, kPlenty, 1).least_bytes);
  };
  // Those of one block have their gradients beside them.
  const double one_block = 64 * 2 * 256 * 512 * sizeof(float);
  CHECK(least_bytes("experts = 64", 8) < 2.2 * one_block);
  CHECK(least_bytes("mixer = 'deltanet'", 16384) < 4 * least_bytes("mixer = 'deltanet'", 4096));
}

}  // namespace depthscope::train
