// The chain, on models that are no Transformers.
#include <cmath>
#include <random>

#include "autodiff/engine.hpp"
#include "support/catch.hpp"

namespace depthscope::autodiff {
namespace {

template <class T>
std::vector<T> normals(size_t n, double scale, unsigned seed = 5) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<T> values(n);
  for (T& value : values) value = T(float(scale) * normal(random));
  return values;
}

// A recurrence with momentum: two streams, and an encoder memory from stage 3 that later ones add
// in.
struct Recurrence {
  static constexpr int64_t kStages = 12, kWidth = 4;
  static constexpr Rows kRows{3, 35};
  std::vector<double> weights = normals<double>(kStages * kWidth * kWidth, 0.4);
  std::vector<double> data = normals<double>(kRows.count() * kWidth, 1, 6);

  void record(Stage<double>& stage) {
    const int64_t i = stage.index();
    const auto w = stage.tape().parameter(&weights[i * kWidth * kWidth], kWidth, kWidth);
    const auto given = stage.tape().constant(data.data(), kWidth);
    auto push = activate(ActivationFunction::tanh, linear(i == 0 ? given : stage.input(0), w));
    if (i == 3) stage.publish(push);
    if (i > 3) push = multiply(push, stage.published());
    const auto speed = i == 0 ? push : sum<double>({0.8, stage.input(1), 1, push});
    const auto x = i == 0 ? push : sum<double>({1, stage.input(0), 0.3, speed});
    if (i + 1 == kStages) return stage.loss(squared_error(x, given), 0.01);
    stage.output(x, 0);
    stage.output(speed, 1);
  }

  Objective<double> objective(const ObjectiveOptions& options = {}) {
    return {{kStages, kRows, kWidth, 2, {kWidth}},
            weights,
            [this](Stage<double>& stage) { record(stage); },
            options};
  }
};

// Stream 0 is all zeros and is multiplied by `factor` at each stage, as is its gradient.
// Stream 1 passes through unchanged.
template <class T>
struct Cascade : StageVisitor<T> {
  static constexpr int64_t kStages = 32;
  static constexpr ChainShape kShape{kStages, {1, 40}, 3, 2};
  double factor = 1;
  std::vector<T> zeros = std::vector<T>(120), start = normals<T>(3, 1);
  std::array<double, 2> first_norms{};  // of each stream's gradient at the first stage's output
  std::array<Tensor<T>, 2> outputs{};

  void build(const Worker<T>& /*worker*/, Stage<T>& stage) override { record(stage); }

  void record(Stage<T>& stage) {
    if (stage.index() == 0) {
      const auto p = broadcast(stage.tape().parameter(start.data(), 1, 3), 3);
      outputs = {stage.output(sum<T>({0, p}), 0), stage.output(p, 1)};
    } else if (stage.index() + 1 < kStages) {
      stage.output(sum<T>({factor, stage.input(0)}), 0);
      stage.output(stage.input(1), 1);
    } else {
      stage.loss(squared_error(sum<T>({1, stage.input(0), 1, stage.input(1)}),
                               stage.tape().constant(zeros.data(), 3)),
                 1);
    }
  }

  void backward_done(const Worker<T>& worker, const Stage<T>& stage) override {
    for (int s = 0; stage.index() == 0 && s < 2; ++s) {
      first_norms[s] = std::ldexp(std::sqrt(worker.kernels.sum_squares(120, outputs[s]->grad)),
                                  outputs[s]->exponent);
    }
  }

  std::array<double, 2> run() {
    Stage<T> stage(kShape);
    const auto cost = [&](int64_t index) {
      stage.begin(index);
      record(stage);
      return StageCost{stage.tape().place(nullptr, nullptr)};
    };
    Chain<T> chain(kShape, plan_chain(kShape, sizeof(T), cost, {}), 1);
    Team<T>(kShape.rows, "", 1).run(1, nullptr, [&](const Worker<T>& worker) {
      chain.forward(worker, *this, true);
      chain.backward(worker, *this, false);
    });
    return first_norms;
  }
};

}  // namespace

TEST_CASE("a chain with two streams and an encoder memory agrees with finite differences") {
  Recurrence model;
  auto objective = model.objective({.memory = 0});
  CHECK(gradient_error(objective, 1e-6, 3) < 1e-7);
}

TEST_CASE("every stage's losses enter both the value and the gradient") {
  constexpr int64_t kStages = 5;
  constexpr Rows kRows{3, 35};
  std::vector<double> weights = normals<double>(kStages, 1);
  const std::vector<double> data = normals<double>(kRows.count(), 1, 6);
  // The stream is one number a row, so that a tensor can be both handed on and a loss.
  const auto record = [&](Stage<double>& stage) {
    const int64_t i = stage.index();
    const auto x = i == 0 ? stage.tape().constant(data.data(), 1) : stage.input();
    const auto y =
        activate(ActivationFunction::tanh, linear(x, stage.tape().parameter(&weights[i], 1, 1)));
    if (i == 0) stage.loss(y, 0.5);
    if (i + 1 < kStages) stage.output(y);
    if (i == 1) stage.loss(y, 0.25);
    if (i == 2) stage.loss(x, 2);
    if (i == 3) stage.loss(x, 3);
    if (i == 3) stage.loss(y, -1);
  };
  double want = 0;
  for (double x : data) {
    const std::array<double, 4> factors{0.5, 0.25 + 2, 3, -1};  // of each stage's output
    for (size_t i = 0; i < factors.size(); ++i) {
      x = std::tanh(weights[i] * x);
      want += factors[i] * x;
    }
  }
  for (const int threads : {1, 3}) {
    Objective<double> objective({kStages, kRows, 1}, weights, record, {.threads = threads});
    CHECK(objective.value() == Approx(want).epsilon(1e-12));
    CHECK(gradient_error(objective) < 1e-7);
  }
}

TEST_CASE("what a chain keeps changes no bit", "[threads]") {
  Recurrence model;
  auto keeping = model.objective();
  REQUIRE(keeping.plan().first_kept == 0);
  std::vector<double> want(model.weights.size()), got(want.size());
  const double loss = keeping.value_and_gradient(want);
  const int64_t all = keeping.plan().bytes, kept = keeping.plan().kept;
  for (const int threads : {1, 2, 3, 4}) {
    auto some = model.objective({threads, all - kept / 2});
    auto inputs = model.objective({threads, all - kept});
    auto few = model.objective({threads, all - kept - 1});
    CHECK((some.plan().first_kept > 0 && some.plan().first_kept < Recurrence::kStages));
    CHECK((inputs.plan().first_kept == Recurrence::kStages && inputs.plan().stride == 1));
    CHECK((few.plan().stride == 4 && few.plan().bytes < all - kept));
    for (Objective<double>* objective : {&some, &inputs, &few}) {
      CHECK(objective->value_and_gradient(got) == loss);
      CHECK(got == want);
      CHECK(objective->value() == loss);
    }
  }
}

TEST_CASE("each stream carries its gradient beyond the range of float32") {
  for (const double factor : {1e-2, 1e2}) {
    Cascade<float> single;
    Cascade<double> twice;
    single.factor = twice.factor = factor;
    const std::array<double, 2> got = single.run(), want = twice.run();
    CHECK(got[0] / got[1] / std::pow(factor, 30) == Approx(1).epsilon(1e-5));  // 1e-60 or 1e+60
    CHECK(got[0] / want[0] == Approx(1).epsilon(1e-5));
    CHECK(got[1] / want[1] == Approx(1).epsilon(1e-6));
  }
}

TEST_CASE("a perceptron learns exclusive or") {
  const std::vector<float> points{0, 0, 0, 1, 1, 0, 1, 1};
  const std::vector<int32_t> classes{0, 1, 1, 0};
  std::vector<float> weights = normals<float>(16 + 8 + 16, 0.7), gradient(weights.size());
  Objective<float> loss({.rows = {1, 4}}, weights, [&](Stage<float>& stage) {
    Tape<float>& tape = stage.tape();
    const auto hidden = linear(tape.constant(points.data(), 2), tape.parameter(&weights[0], 2, 8),
                               tape.parameter(&weights[16], 1, 8));
    stage.loss(cross_entropy(linear(activate(ActivationFunction::tanh, hidden),
                                    tape.parameter(&weights[24], 8, 2)),
                             classes.data()),
               0.25);
  });
  CHECK(loss.value() > 0.5);
  for (int step = 0; step < 500; ++step) {
    loss.value_and_gradient(gradient);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] -= 0.5F * gradient[i];
  }
  CHECK(loss.value() < 0.02);
}

}  // namespace depthscope::autodiff
