// Tied and looped weights, and optimisers that need whole matrices, in whole runs.
#include <cmath>

#include "data/task.hpp"
#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "support/model_harness.hpp"
#include "support/own_scheme.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

// Several slabs and chunks, a last loop that is cut short, and every statistic.
RunOptions looped_and_tied(const std::string& scheme) {
  RunOptions options = testing::builtin_options(
      scheme,
      "depth = 7\nunique_blocks = 2\ntie_embeddings = true\n"
      "z_loss = 0.01\nsteps = 4\nlr = 0.01\nweight_decay = 0.1\nstats = 'all+effective_rank'");
  options.precision = Precision::float32;
  options.model.width = 34;
  options.model.ffn = 50;
  options.data.vocab = 40;
  options.data.seq = 35;
  options.training.hyperparameters.momentum = 0.9;
  return options;
}

}  // namespace

TEST_CASE("shared weights keep their bits under any threads, memory cap and interruption",
          "[threads]") {
  RunOptions options = looped_and_tied(GENERATE("layerscale", "keel"));
  options.training.optimizer = GENERATE("adam", "sgd", "muon");
  options.training.clip = GENERATE(0.0, 0.1);
  CAPTURE(options.model.scheme->name(), options.training.optimizer, options.training.clip);
  const Results want = run(options);
  REQUIRE(want.failure() == " -1 -1");
  CHECK((run(options, 2).bits() == want.bits()));
  CHECK((run(options, 3, 0).bits() == want.bits()));
  CHECK((interrupted_after(3, options).bits() == want.bits()));
}

TEST_CASE("Muon keeps its bits with any number of threads when no weights are shared",
          "[threads]") {
  RunOptions options = looped_and_tied("deepnorm");
  options.model.unique_blocks = 0;
  options.model.tie_embeddings = false;
  options.training.optimizer = "muon";
  const auto want = run(options).bits();
  CHECK((run(options, 2).bits() == want));
  CHECK((run(options, 13, 0).bits() == want));
}

TEST_CASE("padding, batch norm and split sequences keep their bits with threads", "[threads]") {
  const std::string pairs = DEPTHSCOPE_SOURCE_DIR "/tests/reference/";
  RunOptions options =
      testing::builtin_options("sub-ln",
                               "arch = 'encoder-decoder'\ndepth = 2\nunique_blocks = 1\nnorm = "
                               "'batch'\ndropout = 0.1\nsteps = 2\n"
                               "stats = 'all+effective_rank'\ndata = '" +
                                   pairs + "source.txt'\ntarget_data = '" + pairs + "target.txt'");
  options.data.batch = 3;
  options.data.seq = 40;
  const auto want = run(options).bits();
  CHECK((run(options, 2).bits() == want));
  CHECK((run(options, 5, 0).bits() == want));
}

TEST_CASE("passing over the unused rows of a large embedding changes no bit", "[threads]") {
  RunOptions options =
      testing::builtin_options("pre-ln", "depth = 1\nsteps = 4\nlr = 0.01\nstats = 'basic'");
  options.data.vocab = 4100;
  options.model.arch = GENERATE(Arch::decoder, Arch::encoder_decoder);
  options.model.encoder_depth = 1;
  options.training.optimizer = GENERATE("adam", "sgd");
  options.training.hyperparameters.momentum = 0.9;
  options.training.clip = GENERATE(0.0, 0.1);
  RunOptions decaying = options;
  decaying.training.weight_decay = 1e-200;  // moves no weight, but has every row updated
  const auto want = run(decaying).bits();
  CHECK((run(options, 3).bits() == want));
  CHECK((interrupted_after(2, options).bits() == want));
}

TEST_CASE("a probe draws a shared parameter as training holds it", "[threads]") {
  RunOptions options = looped_and_tied("mix-ln");
  const Results training = run(options);
  options.training.steps = 0;
  const Results probe = run(options, 2, 0);
  for (const char* name : {"loss", "grad_norm", "param_grad_norm"}) {
    CHECK(probe.data.at(name).at(0) == training.data.at(name).at(0));
  }
}

TEST_CASE("the gradient's norm is that of the sum over uses, also where blocks differ") {
  // Keel's first sublayer has one norm and the others two, so block 2 is home to one parameter.
  RunOptions options =
      testing::builtin_options("keel", "depth = 5\nunique_blocks = 2\ntie_embeddings = true");
  testing::ModelHarness harness(options);
  CHECK(harness.parameters.contains("decoder.blocks.2.attn.norm2.weight"));
  CHECK_FALSE(harness.parameters.contains("decoder.blocks.2.attn.norm.weight"));
  CHECK_FALSE(harness.parameters.contains("decoder.blocks.4.attn.norm2.weight"));
  CHECK_FALSE(harness.parameters.contains("head.weight"));
  data::make_task(options)->fill(data::Split::train, 0, harness.batch);
  std::vector<double> gradient = harness.gradient_and_loss();
  gradient.pop_back();
  double squares = 0;
  int64_t values = 0;
  for (const double g : gradient) squares += g * g;
  for (const auto& entry : harness.parameters) values += std::ssize(entry.second);
  const Results results = run(options);
  CHECK(results.data.at("grad_norm").at(0) == Approx(std::sqrt(squares)).epsilon(1e-12));
  CHECK(std::get<int64_t>(results.attributes.at("parameters")) == values);
}

TEST_CASE("uses whose gradients are 1e60 apart add up in float32 as in float64") {
  // The stream is all zeros, and each sublayer multiplies its gradient by 10.
  RunOptions options = testing::builtin_options(
      "post-ln", "depth = 31\nunique_blocks = 1\nsteps = 1\nclip = 1\noptimizer = 'sgd'");
  options.model.scheme =
      testing::own_scheme("update = \"if(i == 1, 0*x, 10*x) + f(0*x)\"\nfinal = \"x + 1\"");
  const double want = run(options).data.at("grad_norm").at(0);
  options.precision = Precision::float32;
  CHECK(want > 1e59);
  CHECK(run(options).data.at("grad_norm").at(0) / want == Approx(1).epsilon(1e-4));
}

TEST_CASE("one loop is no loop, and the z-loss leaves the loss alone") {
  RunOptions options = testing::builtin_options("deepnorm", "depth = 3\nsteps = 2");
  const Results plain = run(options);
  options.model.unique_blocks = 3;
  CHECK((run(options).bits() == plain.bits()));
  options.training.auxiliary.z = 0.5;
  const Results penalised = run(options);
  CHECK(penalised.data.at("loss").at(0) == plain.data.at("loss").at(0));
  CHECK(penalised.data.at("grad_norm").at(0) > 1.1 * plain.data.at("grad_norm").at(0));
}

TEST_CASE("looped Pre-LN's variance grows with the square of the depth, unless scaled by 1/loops") {
  const auto exponent = [](const std::string& rule) {
    RunOptions options =
        testing::builtin_options("pre-ln", "depth = 32\nunique_blocks = 2\nstats = 'basic'");
    options.model.width = 32;
    options.model.scheme = testing::own_scheme("update = \"" + rule + "\"\nfinal = \"norm(x)\"");
    const double shallow = run(options).data.at("stream_variance").back();
    options.model.depth = 512;
    return std::log(run(options).data.at("stream_variance").back() / shallow) / std::log(16);
  };
  CHECK(exponent("x + f(norm(x))") == Approx(2).margin(0.2));
  CHECK(exponent("x + f(norm(x))/loops") == Approx(0).margin(0.05));
}

TEST_CASE("a scheme may still use the name loops for something of its own") {
  for (const char* body :
       {"let.loops = 3\nupdate = \"x + f(x)/loops\"", "update = \"loops = 3; x + f(x)/loops\""}) {
    RunOptions options = testing::builtin_options("pre-ln", "depth = 2\nunique_blocks = 1");
    options.model.scheme = testing::own_scheme(body);
    const double loss = run(options).data.at("loss").at(0);
    options.model.scheme = testing::own_scheme("update = \"x + f(x)/3\"");
    CHECK(loss == run(options).data.at("loss").at(0));
  }
}

}  // namespace depthscope::train
