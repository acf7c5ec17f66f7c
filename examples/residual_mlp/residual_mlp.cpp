// A residual network, and no Transformer, learns to tell two spirals apart on the engine alone.
#include <cmath>
#include <cstdio>
#include <depthscope/engine.hpp>
#include <exception>
#include <random>
#include <vector>

namespace {

namespace ad = depthscope::autodiff;

constexpr int64_t kPoints = 128, kWidth = 16, kBlocks = 8;
constexpr int64_t kStages = kBlocks + 2;              // with the way in and the way out
constexpr int64_t kPerStage = (kWidth + 1) * kWidth;  // room for a matrix and its bias

struct Spirals {
  std::vector<float> points;  // [kPoints, 2]
  std::vector<int32_t> arms;  // [kPoints]
};

Spirals two_spirals() {
  Spirals data;
  for (int i = 0; i < kPoints; ++i) {
    const float along = 0.2F + 2.0F * static_cast<float>(i) / kPoints;
    const float radius = i % 2 == 0 ? along : -along;
    data.points.push_back(radius * std::cos(3 * along));
    data.points.push_back(radius * std::sin(3 * along));
    data.arms.push_back(i % 2);
  }
  return data;
}

// The forward pass of one stage. The engine derives the backward pass.
void record(ad::Stage<double>& stage, double* weights, const Spirals& data) {
  ad::Tape<double>& tape = stage.tape();
  double* own = weights + stage.index() * kPerStage;
  const auto dense = [&](ad::Tensor<double> x, int64_t out) {
    return ad::linear(x, tape.parameter(own, x->cols, out),
                      tape.parameter(own + x->cols * out, 1, out));
  };
  if (stage.index() == 0) {
    stage.output(dense(ad::load(tape, data.points.data(), 2), kWidth));
  } else if (stage.index() <= kBlocks) {
    const ad::Tensor<double> x = stage.input();
    const ad::Tensor<double> branch = ad::activate(ad::ActivationFunction::tanh, dense(x, kWidth));
    stage.output(ad::sum<double>({1, x, 0.5, branch}));  // x + tanh(x W + b) / 2
  } else {
    stage.loss(ad::cross_entropy(dense(stage.input(), 2), data.arms.data()), 1.0 / kPoints);
  }
}

bool train() {
  const Spirals data = two_spirals();
  std::vector<double> weights(kStages * kPerStage);
  std::mt19937 generator(0);
  std::normal_distribution<double> normal(0, 1 / std::sqrt(kWidth));
  for (double& weight : weights) weight = normal(generator);

  const ad::ChainShape shape{.stages = kStages, .rows = {1, kPoints}, .width = kWidth};
  ad::Objective<double> objective(
      shape, weights, [&](ad::Stage<double>& stage) { record(stage, weights.data(), data); });
  const double error = ad::gradient_error(objective, 1e-6, 13);
  std::printf("gradient against finite differences: %.1e\n", error);

  std::vector<double> gradient(weights.size()), velocity(weights.size());
  double loss = 0;
  for (int step = 0; step <= 500; ++step) {
    loss = objective.value_and_gradient(gradient);
    if (step % 100 == 0) std::printf("step %3d: loss %.4f\n", step, loss);
    for (size_t i = 0; i < weights.size(); ++i) {
      velocity[i] = 0.9 * velocity[i] + gradient[i];
      weights[i] -= 0.03 * velocity[i];
    }
  }
  return error < 1e-6 && loss < 0.05;
}

}  // namespace

int main() {
  try {
    return train() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
