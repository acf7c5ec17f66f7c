// Tries ops on a tape of their own, with inputs whose gradients can be checked.
#pragma once

#include <cmath>
#include <random>

#include "autodiff/engine.hpp"
#include "support/catch.hpp"

namespace depthscope::autodiff {

using X = Tensor<double>;

// Hands out parameters, and activations that are parameters in disguise: one embedding a row.
class Inputs {
 public:
  Inputs(Tape<double>& tape, double* weights, const int32_t* counting)
      : tape_(tape), next_(weights), counting_(counting) {}
  X parameter(int64_t rows, int64_t cols) {
    return tape_.parameter(std::exchange(next_, next_ + rows * cols), rows, cols);
  }
  X x(int64_t cols = 6) {
    return embed(parameter(tape_.shape().count(), cols), counting_, 1, nullptr);
  }
  X positive() { return apply(Elementary::exp, x()); }
  X constant() { return tape_.constant(kFixed.data(), 6); }

  static inline const std::vector<double> kFixed = [] {
    std::vector<double> values(4000);
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(double(i * i));
    return values;
  }();

 private:
  Tape<double>& tape_;
  double* next_;
  const int32_t* counting_;
};

struct Case {
  const char* name;
  X (*record)(Inputs&);
};

// The op's squared distance from fixed values.
struct Trial {
  Trial(const Case& op, Rows rows, size_t weight_count, int threads = 1)
      : weights(weight_count),
        counting(rows.count()),
        objective({.rows = rows}, weights,
                  [this, op](Stage<double>& stage) {
                    Inputs inputs(stage.tape(), weights.data(), counting.data());
                    X out = op.record(inputs);
                    stage.loss(
                        squared_error(out, stage.tape().constant(Inputs::kFixed.data(), out->cols)),
                        0.5);
                  },
                  {.threads = threads}) {
    std::mt19937 random(3);
    std::normal_distribution<double> normal;
    for (double& w : weights) w = normal(random);
    std::iota(counting.begin(), counting.end(), 0);
  }

  double error() { return gradient_error(objective); }

  std::vector<double> gradient_and_value() {
    std::vector<double> result(weights.size());
    result.push_back(objective.value_and_gradient(result));
    return result;
  }

  std::vector<double> weights;
  std::vector<int32_t> counting;
  Objective<double> objective;
};

}  // namespace depthscope::autodiff
