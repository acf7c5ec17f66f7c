// Whole runs in 16 bits. analysis/tests/test_rounding.py has the comparison with PyTorch.
#include <fmt/format.h>

#include <algorithm>

#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "support/own_scheme.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

using Values = std::vector<double>;

Precision each_16_bit_precision() {
  return GENERATE(Precision::bf16_mixed, Precision::bf16, Precision::bf16_true,
                  Precision::fp16_mixed, Precision::fp16);
}

RunOptions options_in(Precision precision, const std::string& scheme, const std::string& keys) {
  RunOptions options = testing::builtin_options(scheme, "stats = 'all+rounding'\n" + keys);
  options.precision = precision;
  return options;
}

// Each sublayer multiplies the gradient by `factor`. The stream is all zeros.
RunOptions cascade(Precision precision, double factor, const std::string& keys) {
  RunOptions options = options_in(precision, "post-ln", keys);
  options.model.scheme = testing::own_scheme(
      fmt::format("update = \"if(i == 1, 0*x, {}*x) + 0*f(x)\"\nfinal = \"x + 1\"", factor));
  return options;
}

double largest_of(const Values& values) { return std::ranges::max(values); }

}  // namespace

TEST_CASE("16-bit runs keep their bits under any threads, memory cap and interruption",
          "[threads]") {
  RunOptions options = options_in(
      each_16_bit_precision(), "residual-dual",
      "depth = 7\nunique_blocks = 2\ntie_embeddings = true\nsteps = 3\nlr = 0.01\ndropout = 0.1\n"
      "qk_norm = 'on'\nactivation = 'swiglu'\noptimizer = 'muon'\nrecord_every = 3");
  options.model.width = 34;
  options.data.seq = 35;
  options.loss_scale_window = 1;
  CAPTURE(options.precision);
  const Results want = run(options);
  REQUIRE(want.failure() == " -1 -1");
  CHECK((run(options, 2).bits() == want.bits()));
  CHECK((run(options, 5, 0).bits() == want.bits()));
  CHECK((interrupted_after(2, options).bits() == want.bits()));
}

TEST_CASE("activations and products that are kept in 16 bits give the bits of recomputing",
          "[threads]") {
  RunOptions options =
      options_in(GENERATE(Precision::bf16_mixed, Precision::fp16), "deepnorm", "depth = 2");
  options.record.stats = stats::Selection::basic();
  options.model.width = options.model.ffn = 704;
  const Estimate keeping = estimate(options, kPlenty, 2);
  REQUIRE(keeping.strategy == "keep, streamed");
  REQUIRE(estimate(options, keeping.bytes - 1, 2).strategy.find("of products") !=
          std::string::npos);
  const auto want = run(options, 1, 0).bits();
  CHECK((run(options, 2).bits() == want));
  CHECK((run(options, 2, keeping.bytes - 1).bits() == want));
}

TEST_CASE("16-bit activations take half the memory") {
  const auto per_block = [](Precision precision, int64_t width, const std::string& strategy) {
    RunOptions options = options_in(precision, "pre-ln", "");
    options.record.stats = stats::Selection::basic();
    options.model.width = options.model.ffn = width;
    options.data.batch = 2000;
    const int64_t shallow = estimate(options, 64 * kPlenty, 1).bytes;
    options.model.depth *= 2;
    const Estimate deep = estimate(options, 64 * kPlenty, 1);
    REQUIRE(deep.strategy == strategy);
    return double(deep.bytes - shallow);
  };
  for (const auto& [width, strategy] :
       {std::pair(32, "recompute, streamed"), {1024, "keep, streamed"}}) {
    CHECK(per_block(Precision::bf16, width, strategy) /
              per_block(Precision::float32, width, strategy) <
          0.55);
  }
}

TEST_CASE("the code for AVX512-BF16 gives a run the bits of the float kernels") {
  const RunOptions options = options_in(GENERATE(Precision::bf16_mixed, Precision::bf16_true),
                                        "pre-ln", "depth = 2\nsteps = 2\noptimizer = 'muon'");
  const auto bits_with = [&](const char* isa) {
    return finish(*Run::create(options, {isa, kPlenty, 1})).bits();
  };
  CHECK((bits_with("portable-bf16") == bits_with("portable")));
  CHECK(isa_of(options, "avx512-bf16") == "avx512-bf16");
  CHECK(isa_of(options_in(Precision::fp16, "pre-ln", ""), "avx512-bf16") == "avx512");
}

TEST_CASE("every kind of layer has nearly the gradient in 16 bits that it has in float32") {
  const std::string keys = GENERATE(
      as<std::string>(),
      "norm = 'rms'\nactivation = 'geglu'\npositions = 'rope'\nkv_heads = 1\nhead_size = 4",
      "norm = 'scale'\nqk_norm = 'width'\nattention_softcap = 2\nlogit_softcap = 3",
      "norm = 'dyt'\narch = 'encoder'\nhead = 'mlm'\npositions = 'learned'",
      "norm = 'batch'\narch = 'encoder-decoder'\ndropout = 0.2", "task = 'regression'");
  RunOptions options = options_in(Precision::float32, "layerscale", "depth = 2\n" + keys);
  options.model.width = 16;
  const Results exact = run(options);
  options.precision = GENERATE(Precision::fp16_mixed, Precision::fp16);
  CAPTURE(keys, options.precision);
  const Results results = run(options);
  CHECK(largest_of(exact.data.at("grad_rounding_error")) == 0);
  for (const char* name : {"rounding_error", "grad_rounding_error"}) {
    CHECK(largest_of(results.data.at(name)) > 0);
    CHECK(largest_of(results.data.at(name)) < 0.01);
  }
  for (const char* name : {"grad_norm", "param_grad_norm"}) {
    CHECK_THAT(results.data.at(name), Catch::Matchers::Approx(exact.data.at(name)).epsilon(0.02));
  }
}

TEST_CASE("a large vocabulary is rounded alike whether it is streamed or held", "[threads]") {
  RunOptions options =
      options_in(GENERATE(Precision::bf16_true, Precision::fp16_mixed), "pre-ln", "depth = 1");
  options.data.vocab = 4200;
  options.model.tie_embeddings = GENERATE(false, true);
  const Results probe = run(options, 2);
  options.training.steps = 1;
  const Results training = run(options);
  // The margin is float32's own error: the reference's streamed head sums in another order.
  CHECK(probe.data.at("grad_rounding_error").at(0) ==
        Approx(training.data.at("grad_rounding_error").at(0)).margin(1e-6));
  for (const char* name : {"loss", "grad_norm", "rounding_error"}) {
    CAPTURE(name);
    CHECK(probe.data.at(name).at(0) == Approx(training.data.at(name).at(0)).epsilon(1e-6));
  }
  options.precision = Precision::float32;
  const double ratio = probe.data.at("grad_norm").at(0) / run(options).data.at("grad_norm").at(0);
  CHECK(ratio != 1);
  CHECK(ratio == Approx(1).epsilon(0.05));
}

TEST_CASE("a norm sees the rounded sum, in which a small branch is lost") {
  const auto probe = [](Precision precision, double factor) {
    RunOptions options = options_in(precision, "post-ln", "depth = 2");
    options.model.width = 16;
    options.model.scheme =
        testing::own_scheme(fmt::format("update = \"norm(x + {}*f(x))\"", factor));
    return run(options).data;
  };
  const auto lost = probe(Precision::bf16, 1e-6), closed = probe(Precision::bf16, 0);
  CHECK(lost.at("norm_input_norm") == closed.at("norm_input_norm"));
  CHECK(lost.at("residual_unchanged") == Values(4, 1));
  CHECK(closed.at("residual_unchanged") == Values(4, 0));
  CHECK(probe(Precision::bf16_mixed, 1e-6).at("norm_input_norm") !=
        probe(Precision::bf16_mixed, 0).at("norm_input_norm"));
  CHECK(largest_of(probe(Precision::bf16, 1).at("residual_unchanged")) < 0.1);
}

TEST_CASE("a float16 gradient underflows, unless the loss is scaled") {
  RunOptions options = cascade(Precision::fp16, 0.125, "depth = 5");
  const Results scaled = run(options);
  options.loss_scale = 1;
  const Results unscaled = run(options);
  options.precision = Precision::float32;
  const double exact = run(options).data.at("stream_grad_norm").front();
  CHECK(scaled.data.at("stream_grad_norm").front() == Approx(exact).epsilon(0.01));
  CHECK(unscaled.data.at("stream_grad_norm").front() == 0);
  CHECK(unscaled.data.at("grad_rounding_error").front() == 1);
  CHECK(unscaled.failure() == " -1 -1");
}

TEST_CASE("an overflow of the gradient halves the scale and skips the update, and no more") {
  RunOptions options =
      cascade(Precision::fp16, 4, "depth = 3\nsteps = 20\nrecord_every = 1\nlr = 1e-3");
  options.loss_scale_window = 3;
  const Results results = run(options);
  REQUIRE(results.failure() == " -1 -1");
  const Values &scales = results.data.at("loss_scale"),
               &skipped = results.data.at("update_skipped");
  const Values& held_out = results.data.at("probe_loss");
  double scale = 65536;
  int clean = 0, doublings = 0;
  for (int step = 0; step < 20; ++step) {
    CAPTURE(step);
    const bool is_skipped = skipped[step] == 1;
    CHECK(scales[step] == scale);
    CHECK((held_out[step + 1] == held_out[step]) == is_skipped);
    CHECK(std::isinf(results.data.at("grad_norm")[step]) == is_skipped);
    clean = is_skipped ? 0 : clean + 1;
    const bool doubles = clean > 0 && clean % 3 == 0;
    scale *= is_skipped ? 0.5 : doubles ? 2 : 1;
    doublings += doubles ? 1 : 0;
  }
  CHECK(skipped[0] == 1);
  CHECK(doublings > 1);
  CHECK(std::ranges::all_of(results.data.at("stream_grad_norm"),
                            [](double norm) { return std::isfinite(norm); }));
  CHECK((interrupted_after(9, options).bits() == results.bits()));

  options.record.stats = stats::Selection::basic();
  options.record.record_every = 100;
  const auto sparse = run(options).bits();
  for (const char* name : {"loss", "grad_norm", "loss_scale", "update_skipped"})
    CHECK(sparse.at(name) == results.bits().at(name));
}

TEST_CASE("Adam's first update after skipped ones has the size of a first update") {
  RunOptions options =
      options_in(Precision::fp16_mixed, "pre-ln", "depth = 1\nsteps = 8\nrecord_every = 1");
  options.data.batch = options.data.seq = 1;
  const Results results = run(options);
  const Values& skipped = results.data.at("update_skipped");
  const int64_t first = std::ranges::find(skipped, 0) - skipped.begin();
  REQUIRE(first > 0);
  options.precision = Precision::float32;
  // Index 2·step + 1 is the feed-forward sublayer.
  CHECK(std::isnan(results.data.at("update_ratio").at(2 * first + 1)));
  CHECK(results.data.at("update_ratio").at(2 * first + 3) ==
        Approx(run(options).data.at("update_ratio").at(3)).epsilon(0.02));
}

TEST_CASE(
    "a probe finds the loss scale that holds its gradient, unless that is fixed or too small") {
  RunOptions options = cascade(Precision::fp16, 4, "depth = 3");
  const Results dynamic = run(options);
  CHECK(dynamic.data.at("update_skipped") == Values{0});
  options.loss_scale = static_cast<int64_t>(dynamic.data.at("loss_scale").at(0));
  CHECK((run(options).bits() == dynamic.bits()));
  options.loss_scale *= 2;
  const Results fixed = run(options);
  CHECK(fixed.data.at("update_skipped") == Values{1});
  CHECK(std::isnan(fixed.data.at("stream_grad_norm").at(0)));
  CHECK(fixed.failure() == " -1 -1");
  CHECK(run(cascade(Precision::fp16, 4, "depth = 12")).failure().starts_with("backward 0"));
}

TEST_CASE("an overflow of a float16 stream is a divergence at its first layer") {
  RunOptions options = options_in(Precision::fp16, "post-ln", "depth = 4");
  options.model.scheme =
      testing::own_scheme("update = \"if(i == 1, 0*x + 1, 16*x) + 0*f(0*x)\"\nfinal = \"norm(x)\"");
  CHECK(run(options).failure() == "forward 0 4");  // 16⁴ is 65,536
  options.precision = GENERATE(Precision::fp16_mixed, Precision::bf16);
  CHECK(run(options).failure() == " -1 -1");
}

TEST_CASE("a small update moves float32 master weights, and leaves bfloat16 weights unchanged") {
  const std::string optimizer = GENERATE("adam", "sgd", "muon");
  RunOptions options =
      options_in(Precision::bf16, "pre-ln",
                 "depth = 1\nsteps = 1\nlr = 1e-5\noptimizer = '" + optimizer + "'");
  CHECK(run(options).data.at("weights_unchanged").back() < 0.1);
  options.precision = Precision::bf16_true;
  CHECK(run(options).data.at("weights_unchanged").back() > 0.9);

  options.training.lr = 0.1;
  options.training.hyperparameters.momentum = 0.9;
  const std::unique_ptr<Run> trained = Run::create(options, {"", kPlenty, 1});
  finish(*trained);
  const ScratchFolder folder;
  store::Writer writer(folder / "state");
  trained->save_state(writer);
  writer.commit();
  for (const char* name : {"state/weights", "state/moments"}) {
    const Values values = store::Reader(folder / "state").read<double>(name);
    CHECK(largest_of(values) > 0);
    CHECK(std::ranges::all_of(
        values, [](double x) { return (std::bit_cast<uint32_t>(float(x)) & 0xFFFF) == 0; }));
  }
}

}  // namespace depthscope::train
