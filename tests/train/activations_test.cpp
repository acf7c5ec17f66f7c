// Saved activations, against the statistics that the same passes recorded.
#include <fmt/format.h>

#include <numeric>

#include "options/grid.hpp"
#include "support/catch.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {
namespace {

namespace fs = std::filesystem;

RunOptions small(const std::string& scheme, const std::string& more) {
  const std::string study =
      fmt::format("scheme = '{}'\nwidth = 16\nffn = 24\nbatch = 3\nseq = 40\n{}", scheme, more);
  return options::expand(options::parse_study(study, "study.toml")).runs.at(0).options;
}

Results run_into(const ScratchFolder& folder, const RunOptions& options, int threads = 1,
                 int64_t budget = kPlenty) {
  return finish(*Run::create(options, {"", budget, threads, folder.path()}), threads);
}

std::vector<double> saved(const ScratchFolder& folder, double step, const char* what,
                          size_t layer) {
  return store::Reader(folder / fmt::format("step-{}.h5", step))
      .read<double>(fmt::format("{}/{}", what, layer));
}

double sum_of_squares(const std::vector<double>& x) {
  return std::inner_product(x.begin(), x.end(), x.begin(), 0.0);
}

double variance_of(const std::vector<double>& x) {
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / double(x.size());
  return sum_of_squares(x) / double(x.size()) - mean * mean;
}

TEST_CASE("saved activations give the recorded statistics, and change none", "[threads]") {
  const auto [scheme, more] = GENERATE(table<std::string, std::string>(
      {{"pre-ln", "depth = 3\nsteps = 3\ndropout = 0.1"},
       {"deepnorm", "depth = 2\narch = 'encoder-decoder'"},
       {"mhc", "depth = 2\nsteps = 4\nprecision = 'float64'"},
       {"residual-dual", "depth = 2\nsteps = 1"},
       {"post-ln", "depth = 2\nsteps = 2\nprecision = 'fp16'\nz_loss = 1"}}));
  CAPTURE(scheme);
  const ScratchFolder folder, other;
  const RunOptions options = small(scheme, more + "\nsave_activations = true");
  const Results results = run_into(folder, options);
  CHECK(results.bits() == run(small(scheme, more)).bits());
  run_into(other, options, 2, 0);

  size_t cell = 0;
  for (const double step : results.data.at("step")) {
    for (size_t layer = 0; layer < results.data.at("layer").size(); ++layer, ++cell) {
      const std::vector<double> output = saved(folder, step, "output", layer),
                                gradient = saved(folder, step, "gradient", layer);
      CHECK(std::abs(variance_of(output) / results.data.at("stream_variance")[cell] - 1) < 1e-5);
      CHECK(
          std::abs(std::sqrt(sum_of_squares(gradient)) / results.data.at("stream_grad_norm")[cell] -
                   1) < 1e-5);
      CHECK(output == saved(other, step, "output", layer));
      CHECK(gradient == saved(other, step, "gradient", layer));
    }
  }
  CHECK(cell >= 8);
}

TEST_CASE("a saved gradient keeps a size that float32 cannot hold") {
  const ScratchFolder folder;
  const Results results = run_into(
      folder, small("post-ln", "depth = 300\nblock_type = 'ffn'\neps = 4\nactivation_layers = 0"));
  const double norm = results.data.at("stream_grad_norm")[0];
  CAPTURE(norm);
  REQUIRE((norm < 1e-50 && norm > 1e-150));
  CHECK(std::abs(std::sqrt(sum_of_squares(saved(folder, 0, "gradient", 0))) / norm - 1) < 1e-5);
}

TEST_CASE("only the chosen sublayers and steps are saved, and those steps are recorded") {
  const ScratchFolder folder;
  const Results results =
      run_into(folder, small("pre-ln",
                             "depth = 3\nsteps = 12\nactivation_layers = [1, 'last', 99]\n"
                             "activation_steps = '5..6, last, 50'"));
  CHECK(results.data.at("step") == std::vector<double>{0, 1, 2, 4, 5, 6, 7, 10, 12});
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder.path()))
    names.insert(entry.path().filename());
  CHECK(names == std::set<std::string>{"step-5.h5", "step-6.h5", "step-12.h5"});
  const store::Reader file(folder / "step-5.h5");
  for (int layer = 0; layer < 6; ++layer)
    CHECK(file.has(fmt::format("output/{}", layer)) == (layer == 1 || layer == 5));
  CHECK(file.shape("gradient/5") == store::Shape{3, 40, 16});
}

TEST_CASE("the estimate of the saved activations is their size on disk, or a little more") {
  const ScratchFolder folder;
  const RunOptions options =
      small(GENERATE("pre-ln", "hc"), "depth = 5\nsteps = 4\nsave_activations = true");
  run_into(folder, options);
  double size = 0;
  for (const auto& entry : fs::directory_iterator(folder.path())) size += double(entry.file_size());
  const double estimated = estimate(options, kPlenty, 1).activation_bytes;
  CHECK(estimated >= size);
  CHECK(estimated < 1.1 * size);
}

}  // namespace
}  // namespace depthscope::train
