// Proxies and μP: what must equal the real model's, and what must not depend on the width.
#include <fmt/format.h>

#include "options/architecture.hpp"
#include "options/grid.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

options::RunSpec spec_with(const std::string& keys) {
  return options::expand(options::parse_study(keys, "study.toml")).runs.at(0);
}

RunOptions two_blocks(const std::string& scheme, const std::string& keys) {
  return spec_with(fmt::format("scheme = '{}'\ndepth = 2\nbatch = 2\nseq = 16\n{}", scheme, keys))
      .options;
}

}  // namespace

TEST_CASE("at the real width a proxy, and μP at its base width, are the model itself") {
  const std::string optimizer = GENERATE("adam", "muon", "sgd");
  const std::string keys = fmt::format(
      "width = 16\nsteps = 3\nweight_decay = 0.1\nclip = 1\noptimizer = '{}'\n", optimizer);
  const auto want = run(two_blocks("gated-residual", keys)).bits();
  CHECK((run(two_blocks("gated-residual", keys + "proxy_width = 16")).bits() == want));
  CHECK((run(two_blocks("gated-residual", keys + "mup_base_width = 16")).bits() == want));
  CHECK(spec_with(keys + "proxy_width = 16").name == spec_with(keys).name);
}

TEST_CASE("a proxy drops heads, and keeps their size and their groups") {
  const auto sizes = [](const std::string& keys) {
    const Architecture model = architecture_of(two_blocks("pre-ln", "width = 1024\n" + keys));
    return std::array{model.width, model.ffn, model.heads, model.kv_heads, model.head_size};
  };
  using Sizes = std::array<int64_t, 5>;
  CHECK(sizes("heads = 16\nproxy_width = 128") == Sizes{128, 512, 2, 2, 64});
  CHECK(sizes("heads = 32\nkv_heads = 8\nproxy_width = 256") == Sizes{256, 1024, 8, 2, 32});
  CHECK(sizes("heads = 32\nkv_heads = 4\nproxy_width = 64") == Sizes{64, 256, 2, 1, 32});
  CHECK(sizes("heads = 8\nffn = 2730\nproxy_width = 48") == Sizes{48, 128, 1, 1, 128});
  CHECK_THROWS_WITH(sizes("proxy_width = 2048"), Mentions("--proxy-width is 2048"));
}

TEST_CASE("μP scales attention logits by the root of the base head size over the head size") {
  const auto scale = [](const std::string& keys) {
    return architecture_of(two_blocks("pre-ln", "width = 128\nmup_base_width = 32\n" + keys))
        .attention_scale;
  };
  CHECK(scale("heads = 2") == 4.0 / 64);
  CHECK(scale("heads = 8\nhead_size = 16") == 0);  // the usual one, since heads do not grow
  CHECK(scale("attention_scale = 0.5") == 0.5);
}

TEST_CASE("a proxy's weights decay as the real model's do") {
  // An update that is tiny beside the decay shows the decay alone.
  const std::string optimizer = GENERATE("adam", "muon", "sgd");
  const Results results = run(two_blocks(
      "pre-ln", fmt::format("width = 128\nheads = 8\nproxy_width = 16\nsteps = 1\nlr = 1e-9\n"
                            "weight_decay = 1e8\noptimizer = '{}'",
                            optimizer)));
  CHECK(results.data.at("update_ratio").back() == Approx(0.1).epsilon(1e-3));
  CHECK(results.data.at("step_lr").front() == 1e-9);
}

TEST_CASE("a proxy's logits start as large as the real model's") {
  // Random logits of variance v add about v/2 to the loss of uniform guessing.
  const auto excess = [](const std::string& width) {
    const std::string keys =
        "scheme = 'pre-ln'\ndepth = 1\nwidth = 256\nffn = 64\nheads = 8\nvocab = 1024\n"
        "batch = 16\ninit = 'normal-all'\ninit_std = 0.06\n";
    return run(spec_with(keys + width).options).data.at("loss").front() - std::log(1024.0);
  };
  CHECK(excess("proxy_width = 32") == Approx(excess("")).epsilon(0.4));
}

// The coordinate check. A model that is merely narrower fails it, which shows that it can fail.
TEST_CASE("a first update moves a proxy about as far as the real model", "[claims]") {
  using Case = std::pair<const char*, const char*>;
  const auto [scheme, own] = GENERATE(
      Case{"post-ln", "lr = 1e-5"}, Case{"deepscale", "lr = 1e-5"},
      Case{"pre-ln", "lr = 1e-5\nkv_heads = 2\ninit = 'normal'\nactivation = 'swiglu'"},
      Case{"gated-residual", "lr = 1e-5"}, Case{"attn-res", "lr = 1e-5"},
      Case{"pre-ln", "lr = 1e-5\noptimizer = 'muon'"}, Case{"pre-ln", "lr = 1e-2\nadam_eps = 1"},
      // All experts are chosen, since one token that changed its choice would outweigh the update.
      Case{"pre-ln", "lr = 1e-5\nexperts = 4\ntop_k = 4\nexpert_ffn = 512\nshared_expert = 512"},
      Case{"pre-ln", "lr = 1e-5\nmixer = 'deltanet'\nmixer_blocks = 'yn'\nattention_gate = 'on'"},
      Case{"pre-ln", "lr = 1e-3\noptimizer = 'sgd'\nclip = 0.1"});
  const auto update = [&, scheme = scheme, own = own](const char* widths) {
    const std::string keys = fmt::format("steps = 1\nheads = 16\n{}\n{}", own, widths);
    return run(two_blocks(scheme, keys)).data.at("model_update").back();
  };
  const double real = update("width = 512");
  CAPTURE(scheme, own, real);
  CHECK(std::abs(std::log2(update("width = 512\nproxy_width = 64") / real)) < 1);
  if (std::string_view(own).starts_with("lr = 1e-5")) CHECK(update("width = 64") < real / 2);
}

TEST_CASE("formulas read the real model's width, and shapes the proxy's") {
  const std::string study = R"(
      scheme = 'mine'
      depth = 1
      width = 256
      proxy_width = 32
      [define.mine]
      let.c = 'd'
      learn.W = { shape = ['d', 'd/8'], std = '1/sqrt(d)' }
      learn.V = { shape = ['d/8', 'd'], std = '1/sqrt(d/8)' }
      update = 'h = x@W@V + 0*f(x); h/sqrt(sum(h^2, features)/c)')";
  const Results results = run(spec_with(study).options);
  CHECK(results.data.at("const_c").front() == 256);
  const double mean = results.data.at("stream_mean").back();
  CHECK(results.data.at("stream_variance").back() + mean * mean == Approx(1).epsilon(1e-4));
}

}  // namespace depthscope::train
