#include "train/critical_rate.hpp"

#include <Eigen/Core>

#include "data/task.hpp"
#include "support/builtin_options.hpp"
#include "support/catch.hpp"
#include "support/model_harness.hpp"
#include "support/own_scheme.hpp"
#include "train/finished_run.hpp"

namespace depthscope::train {

TEST_CASE("the search finds the end of a parabola's dip from any start") {
  int trials = 0;
  const RiseAt parabola = [&](double rate) { return ++trials, rate * (rate - 0.37); };
  const double found = find_critical_rate(parabola, 0.3, 1e-12).value_or(0);
  CHECK(found == Approx(0.37).epsilon(0.022));
  CHECK(trials == 6);
  for (const double start : {1e-20, 1e-3, 1e9})
    CHECK(find_critical_rate(parabola, start, 1e-12) == found);

  CHECK(find_critical_rate([](double rate) { return rate; }, 1, 1e-12) == 0);
  CHECK(find_critical_rate([](double rate) { return -rate; }, 1, 1e-12) == HUGE_VAL);
  const RiseAt cliff = [](double rate) { return rate < 5 ? -rate : std::nan(""); };
  CHECK(find_critical_rate(cliff, 1, 1e-12).value_or(0) == Approx(5).epsilon(0.022));
  CHECK_FALSE(find_critical_rate([](double) { return std::nullopt; }, 1, 0).has_value());
}

// The blocks do nothing, so the loss is |XW − Y|²/n in the head W alone.
TEST_CASE("under gradient descent on a quadratic, critical_lr is 2 gᵀg / gᵀHg") {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  RunOptions options = testing::builtin_options(
      "pre-ln",
      "depth = 1\ntask = 'regression'\noptimizer = 'sgd'\nsteps = 1\nlr = 0.01\n"
      "stats = 'basic+critical_lr'");
  options.model.scheme = testing::own_scheme("update = 'x + 0*f(x)'");
  options.seed = GENERATE(0, 1, 2);
  data::Batch batch;
  data::make_task(options)->fill(data::Split::train, 0, batch);
  const auto rows_of = [](const std::vector<float>& values) -> Matrix {
    return Eigen::Map<const Eigen::MatrixXf>(values.data(), 6, 10).transpose().cast<double>();
  };
  const Matrix x = rows_of(batch.input_vectors), y = rows_of(batch.target_vectors);
  testing::ModelHarness harness(options);
  const Matrix w = Eigen::Map<Matrix>(harness.parameters.at("head.weight").data(), 6, 6);
  const Matrix g = 2.0 / 60 * x.transpose() * (x * w - y);
  const double closed_form = 2 * g.squaredNorm() / (2.0 / 60 * (x * g).squaredNorm());

  const Results results = run(options);
  CHECK(results.data.at("critical_lr")[0] == Approx(closed_form).epsilon(0.022));
  CHECK(results.data.at("lr_to_critical")[0] == Approx(0.01 / closed_form).epsilon(0.023));
}

TEST_CASE("critical_lr changes no bit of the run", "[threads]") {
  const std::string optimizer = GENERATE("adam", "muon", "sgd");
  RunOptions options = testing::builtin_options(
      "pre-ln",
      "depth = 2\nsteps = 6\nlr = 0.01\nweight_decay = 0.1\noptimizer = '" + optimizer + "'");
  options.precision = GENERATE(Precision::float32, Precision::bf16_true, Precision::fp16);
  options.loss_scale = 64;
  options.training.clip = GENERATE(0.0, 0.1);
  options.model.dropout = 0.1;
  CAPTURE(optimizer, options.training.clip);
  const auto plain = run(options).bits();
  options.record.stats.add("critical_lr");
  const Results probed = run(options, 2);
  auto bits = probed.bits();
  for (const auto& [name, values] : plain) CHECK(bits[name] == values);
  CHECK(probed.data.at("critical_lr")[2] > 0);
}

}  // namespace depthscope::train
