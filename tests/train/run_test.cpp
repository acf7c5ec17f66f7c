// Whole runs: equal bits, depth, range, failures, verdicts and resuming.
#include "train/run.hpp"

#include <pthread.h>

#include <cmath>
#include <cstdlib>

#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "support/model_harness.hpp"
#include "support/own_scheme.hpp"
#include "support/scratch_folder.hpp"
#include "train/finished_run.hpp"
#include "train/schedule.hpp"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// Counts, so that a test can see that a step allocates nothing.
void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace depthscope::train {
namespace {

RunOptions small(const std::string& scheme, int64_t steps, Arch arch = Arch::decoder) {
  RunOptions options = testing::tiny_options(scheme::builtin(scheme), arch);
  options.precision = Precision::float32;
  options.training.steps = steps;
  options.training.lr = 1e-2;
  return options;
}

}  // namespace

TEST_CASE("a run has the same bits at any thread count and under any memory cap") {
  RunOptions options = small("deepnorm", 9, Arch::encoder_decoder);
  options.model.width = 128;  // wide and long enough for activations to be worth keeping
  options.model.ffn = 500;
  options.model.depth = 7;
  options.model.dropout = 0.1;
  options.data.seq = 35;
  options.training.clip = GENERATE(0.0, 0.1);
  REQUIRE(estimate(options, kPlenty, 1).strategy == "keep");
  REQUIRE_THAT(estimate(options, 0, 1).strategy, Mentions("recompute, 1 input in"));
  const auto want = run(options).bits();
  CHECK((run(options, 2).bits() == want));
  CHECK((run(options, 3, 0).bits() == want));
  CHECK((run(options, 2, (estimate(options, 0, 2).bytes + estimate(options, kPlenty, 2).bytes) / 2)
             .bits() == want));
}

TEST_CASE("neither the choice of statistics nor streaming the weights changes a bit") {
  RunOptions options = small("pre-ln", 12, Arch::encoder_decoder);
  const Results all = run(options);
  CHECK(all.data.at("step") == std::vector<double>{0, 1, 2, 4, 7, 10, 12});

  RunOptions probe = options;
  probe.training.steps = 0;
  REQUIRE_THAT(estimate(probe, 0, 2).strategy, Mentions("streamed"));
  auto training = all.bits();
  for (const auto& [name, values] : run(probe, 2, 0).bits()) {
    CAPTURE(name);
    training[name].resize(values.size());
    CHECK((name == "step_lr" || training[name] == values));
  }

  options.record.stats = stats::Selection::basic();
  const auto basic = run(options).bits();
  CHECK_FALSE(basic.contains("matrix_std"));
  for (const auto& [name, values] : basic) CHECK(all.bits().at(name) == values);

  options.record.record_every = 5;
  CHECK(run(options).data.at("step") == std::vector<double>{0, 1, 5, 10, 12});
}

TEST_CASE("a probe's memory does not grow with its parameters") {
  RunOptions options = small("deepnorm", 0);
  options.model.width = 512;
  options.model.ffn = 2048;
  options.model.depth = 1000;
  const Estimate deep = estimate(options, 100 << 20, 2);
  CHECK(deep.parameters > 3'000'000'000);
  CHECK(deep.bytes <= 100 << 20);
}

TEST_CASE("memory grows in proportion to the sequence, and not with tokens times vocabulary") {
  RunOptions options = testing::builtin_options("pre-ln", "depth = 4\nsteps = 1\nstats = 'basic'");
  options.model.width = 64;
  const auto bytes = [&](int64_t seq, int64_t vocab) {
    options.data.seq = seq;
    options.data.vocab = vocab;
    return double(estimate(options, kPlenty, 2).bytes);
  };
  CHECK(bytes(100'000, 64) < 10 * bytes(10'000, 64));
  CHECK(bytes(2000, 150'000) - bytes(1000, 150'000) ==
        Approx(bytes(2000, 15'000) - bytes(1000, 15'000)).epsilon(0.01));
}

TEST_CASE("the effort of a run follows its passes and what its attention sees") {
  const auto effort = [](const std::string& more, int64_t budget = kPlenty) {
    RunOptions options =
        testing::builtin_options("pre-ln", "depth = 50\nsteps = 500\nstats = 'basic'\n" + more);
    options.model.width = 64;
    options.data.seq = 4096;
    return estimate(options, budget, 1).effort;
  };
  const double causal = effort("");
  CHECK(effort("", 0) / causal == Approx(5.0 / 3).epsilon(0.05));  // two more forward passes
  CHECK(effort("arch = 'encoder'") / causal == Approx(1.9).epsilon(0.05));
  CHECK(effort("window = 64") < causal / 4);
}

TEST_CASE("a run keeps activations only if its steps repay their memory") {
  RunOptions options = small("deepnorm", 100);
  options.model.width = 64;
  options.model.ffn = 128;
  options.data.batch = 8;
  options.data.seq = 32;
  CHECK(estimate(options, kPlenty, 2).strategy == "keep");
  options.training.steps = 5;
  CHECK(estimate(options, kPlenty, 2).strategy == "recompute");
}

TEST_CASE("10,000 blocks run on a stack of 256 KiB") {
  RunOptions options = small("deepnorm", 1);
  options.model.depth = 10000;
  const std::unique_ptr<Run> deep = Run::create(options, {"", 0, 1});
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 256 << 10) == 0);
  pthread_t thread{};
  const auto both_rows = [](void* erased) -> void* {
    for (int row = 0; row < 2; ++row) static_cast<Run*>(erased)->advance(1, kGoOn);
    return nullptr;
  };
  REQUIRE(pthread_create(&thread, &attributes, both_rows, deep.get()) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  REQUIRE(deep->finished());
  CHECK(deep->verdict() == "probe");
  CHECK(finish(*deep).data.at("stream_variance").at(19999) == Approx(1).epsilon(1e-3));
}

TEST_CASE("after its first step a run allocates nothing", "[threads]") {
  RunOptions options = small("deepnorm", 5, Arch::encoder_decoder);
  options.training.clip = GENERATE(0.0, 1.0);
  if (GENERATE(false, true)) {
    options.training.optimizer = "muon";
    options.model.tie_embeddings = true;
    options.model.unique_blocks = 1;
  }
  const std::unique_ptr<Run> steady = Run::create(options, {"", kPlenty, 2});
  steady->advance(2, kGoOn);
  const int64_t before = allocations;
  for (int row = 0; row < 4; ++row) steady->advance(2, kGoOn);
  const int64_t after = allocations;
  CHECK(before > 0);
  CHECK(after == before);
}

TEST_CASE("float32 records gradients of 1e-60 and 1e+60 as float64 does") {
  // The stream is all zeros, and each sublayer multiplies its gradient by c.
  for (const auto& [c, power] : {std::pair("0.1", -60), {"10", 60}}) {
    RunOptions options = small("post-ln", 0);
    options.model.scheme = testing::own_scheme(std::string("update = \"if(i == 1, 0*x, ") + c +
                                               "*x) + 0*f(x)\"\nfinal = \"x + 1\"");
    options.model.depth = 31;
    const std::vector<double> got = run(options).data.at("stream_grad_norm");
    options.precision = Precision::float64;
    const std::vector<double> want = run(options).data.at("stream_grad_norm");
    CHECK(std::log10(got[1] / got[61]) == Approx(power).margin(1e-4));
    CHECK(got[1] / want[1] == Approx(1).epsilon(1e-4));
  }
}

TEST_CASE("a gradient too small for float64 is not recorded as 0") {
  RunOptions options = small("post-ln", 0);
  options.model.scheme = testing::own_scheme("update = \"1e-10*x + 0*f(x)\"\nfinal = \"x + 1\"");
  options.model.depth = 20;
  CHECK(run(options).data.at("stream_grad_norm")[0] == std::numeric_limits<double>::min());
}

TEST_CASE("a gradient that vanishes through real blocks is recorded as float64 records it") {
  RunOptions options = small("post-ln", 0);
  options.model.norm = Norm::dyt;  // slope 0.5 at each sublayer
  options.model.init = Init::torch;
  options.model.depth = 110;
  const Results single = run(options);
  options.precision = Precision::float64;
  const Results twice = run(options);
  for (const char* name : {"stream_grad_norm", "stream_grad_variance", "param_grad_norm"}) {
    CHECK(single.data.at(name)[0] < 1e-50);
    CHECK(single.data.at(name)[0] / twice.data.at(name)[0] == Approx(1).epsilon(1e-3));
  }
}

TEST_CASE("divergence is recorded with its step, layer and pass") {
  RunOptions options = small("post-ln", 30);
  options.model.scheme =
      testing::own_scheme("update = \"norm(x + f(x)) * if(t >= 3, if(i == 3, 1e39, 1), 1)\"");
  const Results forward = run(options);
  CHECK(forward.failure() == "forward 3 2");
  CHECK(std::get<std::string>(forward.attributes.at("verdict")) == "diverged");
  CHECK(forward.data.at("step") == std::vector<double>{0, 1, 2, 3});  // 3 was not due
  CHECK(std::isfinite(forward.data.at("stream_variance").at(3 * 4 + 1)));
  CHECK(std::isnan(forward.data.at("stream_grad_norm").at(3 * 4 + 1)));

  options.model.scheme = testing::own_scheme("update = \"if(i == 2, x + sqrt(0*f(x)), x + f(x))\"");
  CHECK(run(options).failure() == "backward 0 1");  // √ has no slope at 0

  // A finite gradient whose square overflows Adam's second moment.
  options.model.scheme = testing::own_scheme(
      "learn = { g = { shape = \"scalar\", init = \"0\" } }\nupdate = \"x + if(i == 1, 1e25, "
      "1)*g*f(x)\"");
  CHECK(run(options).failure() == "update 0 0");
}

TEST_CASE("schedules warm up and decay") {
  TrainOptions options{.steps = 19, .warmup = 4};
  CHECK(scheduled(options, 1, 2) == 0.5);
  CHECK(scheduled(options, 16, 2) == 2);
  options.schedule = Schedule::inverse_sqrt;
  CHECK(scheduled(options, 16, 2) == 1);
  options.schedule = Schedule::cosine;
  CHECK(scheduled(options, 12, 2) == Approx(1));
  options.schedule = Schedule::linear;
  CHECK(scheduled(options, 16, 2) == 0.5);
  options.schedule = Schedule::wsd;  // the last 4 updates decay
  CHECK(scheduled(options, 15, 2) == 2);
  CHECK(scheduled(options, 16, 2) == Approx(1.6));
  CHECK(scheduled(options, 19, 2) == Approx(0.4));
  options.min_lr_ratio = 0.75;
  CHECK(scheduled(options, 1, 2) == 0.5);
  CHECK(scheduled(options, 19, 2) == Approx(1.6));
  options.schedule = Schedule::inverse_sqrt;
  CHECK(scheduled(options, 16, 2) == 1.5);
}

TEST_CASE("the first update has the size that the optimiser gives it") {
  RunOptions options = small("post-ln", 1);
  options.precision = Precision::float64;
  options.model.block_type = BlockType::ffn;  // layer 0 has up and down, 60 weights each
  options.training.optimizer = "sgd";
  const Results sgd = run(options);
  const std::vector<double>& gradient = sgd.data.at("matrix_grad_norm");
  const double weight_norm =
      1e-2 * std::hypot(gradient[4], gradient[5]) / sgd.data.at("update_ratio")[2];
  testing::ModelHarness model(options);
  double squares = 0;
  for (const char* name : {"decoder.blocks.0.ffn.up.weight", "decoder.blocks.0.ffn.down.weight"}) {
    for (const double w : model.parameters.at(name)) squares += w * w;
  }
  CHECK(weight_norm == Approx(std::sqrt(squares)).epsilon(1e-9));

  options.training.clip = sgd.data.at("grad_norm")[0] / 4;
  CHECK(run(options).data.at("update_ratio")[2] ==
        Approx(sgd.data.at("update_ratio")[2] / 4).epsilon(1e-9));
  options.training.optimizer = "adam";  // moves each weight by the rate
  CHECK(run(options).data.at("update_ratio")[2] ==
        Approx(1e-2 * std::sqrt(120) / weight_norm).epsilon(1e-3));
}

TEST_CASE("a saved run goes on with the same bits, also for more steps", "[threads]") {
  RunOptions options = small("deepnorm", 22);
  const auto want = run(options).bits();
  for (const auto& [steps, rows] :
       {std::pair(22, 0), {22, 5}, {22, 23}, {9, 10}, {10, 11}, {0, 1}}) {
    CAPTURE(steps, rows);
    RunOptions earlier = options;
    earlier.training.steps = steps;
    const std::unique_ptr<Run> first = Run::create(earlier, {"", kPlenty, 1});
    while (first->steps_done() < rows) first->advance(1, kGoOn);
    first->advance(1, std::atomic<bool>(true));
    REQUIRE(first->steps_done() == rows);
    const ScratchFolder folder;
    store::Writer writer(folder / "state");
    first->save_state(writer);
    writer.commit();
    const std::unique_ptr<Run> second = Run::create(options, {"", 0, 2});
    second->load_state(store::Reader(folder / "state"));
    CHECK((finish(*second, 2).bits() == want));
  }
}

}  // namespace depthscope::train
