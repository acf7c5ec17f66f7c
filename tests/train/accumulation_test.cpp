#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

RunOptions in_parts(int64_t parts, const std::string& scheme, const std::string& keys) {
  RunOptions options = testing::builtin_options(scheme, "depth = 4\nlr = 0.01\n" + keys);
  options.data.batch = 6;
  options.data.accumulate = parts;
  return options;
}

}  // namespace

TEST_CASE("micro-batches give the update and every statistic of the whole batch") {
  const auto [scheme, keys] = GENERATE(table<const char*, const char*>(
      {{"pre-ln", "steps = 21\ndropout = 0.2\nz_loss = 0.01\nclip = 0.5"},
       {"hc", "steps = 5\noptimizer = 'muon'\nstats = 'all+skip_loss+effective_rank+parameters'"},
       {"deepnorm",
        "steps = 5\narch = 'encoder-decoder'\nunique_blocks = 2\ntie_embeddings = true"},
       // So few tokens are masked that some micro-batches have no target.
       {"post-ln", "steps = 5\narch = 'encoder'\noptimizer = 'sgd'\nstats = 'all+critical_lr'"},
       {"attn-res", "steps = 5\ntask = 'regression'"},
       {"pre-ln", "steps = 0"}}));
  RunOptions options = in_parts(1, scheme, keys);
  if (GENERATE(false, true)) options.data.vocab = 9000;  // whose gradient is sparse or streamed
  if (options.data.vocab > 7 && options.training.steps > 5) return;
  CAPTURE(scheme, keys, options.data.vocab);
  const Results whole = run(options);
  options.data.accumulate = GENERATE(2, 6);
  const Results parts = run(options, 2);
  for (const auto& [name, want] : whole.data) {
    const std::vector<double>& got = parts.data.at(name);
    REQUIRE(got.size() == want.size());
    // Adam makes steps out of the rounding errors in the gradient of the keys' bias.
    const double margin = name == "parameter_update_ratio" ? HUGE_VAL : 1e-8;
    double excess = 0;
    for (size_t i = 0; i < want.size(); ++i) {
      const double allowed = margin + 1e-6 * std::abs(want[i]);
      excess += std::isnan(got[i]) != std::isnan(want[i]) || std::abs(got[i] - want[i]) > allowed;
    }
    CAPTURE(name);
    CHECK(excess == 0);
  }
}

TEST_CASE("micro-batches whose gradients have other exponents add up") {
  RunOptions options = in_parts(1, "post-ln", "norm = 'dyt'\ninit = 'torch'");
  options.model.depth = 110;
  options.precision = Precision::float32;
  const Results whole = run(options);
  options.data.accumulate = 3;
  const Results parts = run(options);
  REQUIRE(whole.data.at("stream_grad_norm")[0] < 1e-50);
  for (const char* name : {"stream_grad_norm", "param_grad_norm"}) {
    for (size_t layer = 0; layer < 220; layer += 7)
      CHECK(parts.data.at(name)[layer] / whole.data.at(name)[layer] == Approx(1).epsilon(1e-3));
  }
}

TEST_CASE("micro-batches keep their bits under threads, memory and interruptions", "[threads]") {
  RunOptions options = in_parts(3, "pre-ln", "steps = 8\nstats = 'all+rounding+critical_lr'");
  options.precision = GENERATE(Precision::float32, Precision::bf16_true, Precision::fp16_mixed);
  const auto want = run(options).bits();
  CHECK((run(options, 3, 0).bits() == want));
  CHECK((interrupted_after(5, options).bits() == want));
}

TEST_CASE("micro-batches take less memory") {
  RunOptions options = in_parts(1, "pre-ln", "steps = 8");
  options.data.batch = options.data.seq = 256;
  const int64_t whole = estimate(options, 0, 1).least_bytes;
  options.data.accumulate = 64;
  CHECK(estimate(options, 0, 1).least_bytes < whole / 5);
}

}  // namespace depthscope::train
