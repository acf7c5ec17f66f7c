// A small whole model in float64, with its weights in reach.
#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "autodiff/objective.hpp"
#include "model/initial.hpp"
#include "model/model.hpp"
#include "scheme/catalogue.hpp"

namespace depthscope::testing {

// Two blocks of width 6, ffn 10 and 2 heads; 2 sequences of 5 tokens out of 7.
inline RunOptions tiny_options(std::shared_ptr<const scheme::Scheme> scheme,
                               Arch arch = Arch::decoder) {
  RunOptions options;
  options.model = {.scheme = std::move(scheme),
                   .arch = arch,
                   .depth = 2,
                   .encoder_depth = 2,
                   .width = 6,
                   .ffn = 10};
  options.data.task = arch == Arch::encoder_decoder ? TaskName::translate : TaskName::markov;
  options.data.vocab = 7;
  options.data.batch = 2;
  options.data.seq = 5;
  options.precision = Precision::float64;
  return options;
}

class ModelHarness {
 public:
  // Starts with the initial weights and a random batch.
  explicit ModelHarness(const RunOptions& options)
      : model(options),
        store(model.parameters(), options.seed, model::Source::resident),
        weights(store.all_values()),
        auxiliary_(options.training.auxiliary) {
    const auto kernels = kernels::kernels_for<double>("");
    model.parameters().for_homes([&](const model::Home& home) {
      double* const values = store.values(home);
      model::draw_initial(kernels, model.parameters(), options.seed, home,
                          {0, home.parameter->rows}, values);
      parameters[model.parameters().name(home).text()] = {values, size_t(home.parameter->size())};
    });
    const int64_t tokens = model.shape().rows.count();
    for (auto* field : {&batch.input, &batch.target, &batch.source}) {
      for (int64_t i = 0; i < tokens; ++i)
        field->push_back(int32_t(random_() % options.data.vocab));
    }
    model.index_batch(batch);
    for (auto* field : {&batch.input_vectors, &batch.target_vectors}) {
      for (int64_t i = 0; i < tokens * options.model.width; ++i)
        field->push_back(float(normal_(random_)));
    }
    options.data.task == TaskName::regression ? batch.target.clear() : batch.target_vectors.clear();
  }

  // Gates that start at 0 would let a gradient check pass for nothing.
  void perturb(double size = 0.2) {
    for (const auto& [name, values] : parameters) {
      for (double& value : values) value += size * normal_(random_);
    }
  }

  autodiff::Objective<double> objective(const autodiff::ObjectiveOptions& options = {}) {
    const auto build = [this](autodiff::Stage<double>& stage) {
      model::Taps<double> taps;
      model.build(stage, pass(), taps);
    };
    return {model.shape(), weights, build, options};
  }

  double gradient_error(int64_t stride = 1) {
    auto function = objective();
    return autodiff::gradient_error(function, 1e-6, stride);
  }

  // The gradient, then the loss. A memory of 0 forces the most recomputation.
  std::vector<double> gradient_and_loss(const autodiff::ObjectiveOptions& options = {}) {
    std::vector<double> result(weights.size());
    const double loss = objective(options).value_and_gradient(result);
    result.push_back(loss);
    return result;
  }

  // Each [tokens, width], in the order of the layer axis.
  struct Trace {
    std::vector<std::vector<double>> inputs, branches, outputs;
    std::vector<double> head_input;
  };

  Trace trace() {
    struct Reader : autodiff::StageVisitor<double> {
      ModelHarness* harness = nullptr;
      model::Taps<double> taps;
      Trace trace;

      void build(const autodiff::Worker<double>& /*worker*/,
                 autodiff::Stage<double>& stage) override {
        harness->model.build(stage, harness->pass(), taps);
      }
      void forward_done(const autodiff::Worker<double>& /*worker*/,
                        const autodiff::Stage<double>& /*stage*/) override {
        const auto copy = [](autodiff::Tensor<double> x) {
          return std::vector(x->data, x->data + x->size());
        };
        for (int i = 0; i < taps.info.sublayers; ++i) {
          trace.inputs.push_back(copy(taps.sublayers[i].input));
          trace.branches.push_back(copy(taps.sublayers[i].branch));
          trace.outputs.push_back(copy(taps.sublayers[i].output));
        }
        if (taps.head_input != nullptr) trace.head_input = copy(taps.head_input);
      }
    } reader;
    reader.harness = this;
    autodiff::Team<double> team(model.shape().rows, "", 1);
    autodiff::Chain<double> chain(model.shape(), objective().plan(), 1);
    team.run(1, nullptr, [&](const auto& worker) { chain.forward(worker, reader, false); });
    return reader.trace;
  }

  const model::Model<double> model;
  const model::ParameterStore<double> store;
  const std::span<double> weights;
  std::map<std::string, std::span<double>> parameters;  // by name; projections are [in, out]
  data::Batch batch;
  int64_t step = 0;

 private:
  model::Pass<double> pass() const { return {&batch, &store, step, true, auxiliary_}; }

  AuxiliaryLosses auxiliary_;
  std::mt19937 random_{1};
  std::normal_distribution<double> normal_;
};

}  // namespace depthscope::testing
