// Whole models: gradients, initial weights, and each norm and activation by its equation.
#include <cmath>
#include <numbers>
#include <numeric>

#include "support/catch.hpp"
#include "support/model_harness.hpp"

namespace depthscope::testing {
namespace {

using Values = std::vector<double>;

auto near(const Values& want) { return Catch::Matchers::Approx(want).epsilon(0).margin(1e-11); }

double deviation(std::span<const double> x) {
  return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / double(x.size()));
}

// x [rows, in] through the projection `name`.
Values project(ModelHarness& model, const std::string& name, const Values& x, size_t in) {
  const std::span<double> weight = model.parameters.at(name + ".weight"),
                          bias = model.parameters.at(name + ".bias");
  Values y;
  for (size_t row = 0; row < x.size() / in; ++row) {
    for (size_t j = 0; j < bias.size(); ++j) {
      y.push_back(bias[j]);
      for (size_t i = 0; i < in; ++i) y.back() += x[row * in + i] * weight[i * bias.size() + j];
    }
  }
  return y;
}

void check_gradient_and_bits(ModelHarness& model) {
  model.perturb();
  CHECK(model.gradient_error(3) < 1e-6);
  CHECK((model.gradient_and_loss() == model.gradient_and_loss({.threads = 3, .memory = 0})));
}

}  // namespace

TEST_CASE("the core schemes agree with finite differences in every architecture") {
  for (const char* name : {"post-ln", "pre-ln", "deepnorm", "deepnorm-skip"}) {
    for (const Arch arch : {Arch::decoder, Arch::encoder, Arch::encoder_decoder}) {
      CAPTURE(name, arch);
      ModelHarness model(tiny_options(scheme::builtin(name), arch));
      check_gradient_and_bits(model);
    }
  }
}

TEST_CASE("a vision Transformer agrees with finite differences") {
  for (const Pooling pooling : {Pooling::class_token, Pooling::mean}) {
    RunOptions options = tiny_options(scheme::builtin("pre-ln"), Arch::encoder);
    options.data.task = TaskName::images;
    options.model.channels = 1;
    options.model.patch = 2;
    options.model.pooling = pooling;
    ModelHarness model(options);
    for (size_t token = 0; token < model.batch.input.size(); ++token)
      model.batch.input[token] = token % 5 == 0 ? 0 : -1;
    CHECK(model.parameters.contains("encoder.class_token.weight") == (pooling != Pooling::mean));
    check_gradient_and_bits(model);
  }
}

TEST_CASE("every block option agrees with finite differences, with padding") {
  const std::vector<void (*)(RunOptions&)> changes{
      [](RunOptions& o) { o.model.norm = Norm::rms; },
      [](RunOptions& o) { o.model.norm = Norm::scale; },
      [](RunOptions& o) { o.model.norm = Norm::dyt; },
      [](RunOptions& o) { o.model.norm = Norm::batch; },
      [](RunOptions& o) { o.model.norm = Norm::instance; },
      [](RunOptions& o) { o.model.activation = Activation::relu; },
      [](RunOptions& o) { o.model.activation = Activation::silu; },
      [](RunOptions& o) { o.model.activation = Activation::swiglu; },
      [](RunOptions& o) { o.model.positions = Positions::none; },
      [](RunOptions& o) { o.model.positions = Positions::rope, o.model.heads = 3; },
      [](RunOptions& o) { o.model.qk_norm = QkNorm::on; },
      [](RunOptions& o) { o.model.qk_norm = QkNorm::width; },
      [](RunOptions& o) { o.model.dropout = 0.2; },
      [](RunOptions& o) { o.model.bias = Bias::off; },
      [](RunOptions& o) { o.model.bias = Bias::qkv, o.model.activation = Activation::geglu_tanh; },
      [](RunOptions& o) { o.model.heads = 4, o.model.kv_heads = 2, o.model.head_size = 3; },
      [](RunOptions& o) { o.model.attention_softcap = 1, o.model.logit_softcap = 1; },
      [](RunOptions& o) { o.model.attention_gate = AttentionGate::on; },
      [](RunOptions& o) { o.model.attention_gate = AttentionGate::head; },
      [](RunOptions& o) { o.model.attention_sinks = o.model.value_residual = true; },
      [](RunOptions& o) {
        o.model.experts = 4, o.training.auxiliary = {0, 0.1, 0.1};
      },
      [](RunOptions& o) {
        o.model.experts = 3, o.model.router = Router::sigmoid;
        o.model.activation = Activation::swiglu;
        o.model.shared_expert = 5, o.model.shared_expert_gate = true;
      },
      [](RunOptions& o) { o.model.mup_base_width = 2; },
      [](RunOptions& o) {
        o.model.positions = Positions::learned;
        o.model.token_types = 2;
        o.model.embedding_norm = true;
        o.model.head = Head::mlm;
      },
      [](RunOptions& o) { o.model.block_type = BlockType::ffn; },
      [](RunOptions& o) { o.model.tie_embeddings = true; },
      [](RunOptions& o) { o.model.unique_blocks = 1; },
      [](RunOptions& o) { o.training.auxiliary.z = 0.1; },
      [](RunOptions& o) { o.data.task = TaskName::regression; }};
  for (size_t change = 0; change < changes.size(); ++change) {
    CAPTURE(change);
    RunOptions options = tiny_options(scheme::builtin("pre-ln"), Arch::encoder_decoder);
    changes[change](options);
    ModelHarness model(options);
    if (options.data.task != TaskName::regression) {
      model.batch.source_length = {3, 5};
      model.batch.input_length = {5, 4};
      model.batch.target.back() = -1;
    }
    check_gradient_and_bits(model);
  }
}

TEST_CASE("padding and the future do not reach the loss") {
  for (const Norm norm : {Norm::layer, Norm::batch, Norm::instance}) {
    RunOptions options = tiny_options(scheme::builtin("deepnorm"), Arch::encoder_decoder);
    options.model.norm = norm;
    ModelHarness model(options);
    const auto other = [](int32_t& token) { token = (token + 1) % 7; };
    model.batch.source_length = {3, 5};
    model.batch.input_length = {5, 4};
    model.batch.target[4] = model.batch.target[9] = -1;
    const double loss = model.objective().value();
    other(model.batch.source[3]);
    other(model.batch.input[9]);
    CHECK(model.objective().value() == loss);
    other(model.batch.input[4]);  // real, but after the last target of its sequence
    CHECK((model.objective().value() != loss) == (norm != Norm::layer));
    CHECK(model.model.sees_future() == (norm != Norm::layer));
  }
}

TEST_CASE("each norm follows its equation") {
  for (const Norm norm :
       {Norm::layer, Norm::rms, Norm::scale, Norm::dyt, Norm::batch, Norm::instance}) {
    CAPTURE(norm);
    RunOptions options = tiny_options(scheme::builtin("post-ln"));
    options.model.norm = norm;
    ModelHarness model(options);
    const auto part = [&](const std::string& name, size_t feature, double absent) {
      const auto found = model.parameters.find("decoder.blocks.0.attn.norm." + name);
      return found == model.parameters.end() ? absent
                                             : found->second[feature % found->second.size()];
    };
    CHECK(part("weight", 0, 0) == (norm == Norm::scale ? std::sqrt(6.0) : 1));
    CHECK(part("slope", 0, 0) == (norm == Norm::dyt ? 0.5 : 0));
    model.perturb();
    CHECK((part("bias", 0, 0) == 0) == (norm == Norm::rms || norm == Norm::scale));
    const ModelHarness::Trace trace = model.trace();
    Values z(60), want(60);
    for (size_t i = 0; i < 60; ++i) z[i] = trace.inputs[0][i] + trace.branches[0][i];
    for (size_t i = 0; i < 60; ++i) {
      double n = 0, sum = 0, squares = 0;
      for (size_t j = 0; j < 60; ++j) {
        const bool together = norm == Norm::batch      ? j % 6 == i % 6
                              : norm == Norm::instance ? j % 6 == i % 6 && j / 30 == i / 30
                                                       : j / 6 == i / 6;
        if (together) n += 1, sum += z[j], squares += z[j] * z[j];
      }
      const double unit =
          norm == Norm::rms     ? z[i] / std::sqrt(squares / n + 1e-5)
          : norm == Norm::scale ? z[i] / std::sqrt(squares)
          : norm == Norm::dyt
              ? std::tanh(part("slope", 0, 0) * z[i])
              : (z[i] - sum / n) / std::sqrt(squares / n - sum * sum / n / n + 1e-5);
      want[i] = part("weight", i % 6, 0) * unit + part("bias", i % 6, 0);
    }
    CHECK_THAT(trace.outputs[0], near(want));
  }
}

TEST_CASE("each activation follows its equation") {
  for (const Activation activation :
       {Activation::gelu, Activation::relu, Activation::silu, Activation::swiglu}) {
    CAPTURE(activation);
    RunOptions options = tiny_options(scheme::builtin("post-ln"));
    options.model.activation = activation;
    ModelHarness model(options);
    model.perturb();
    const ModelHarness::Trace trace = model.trace();
    Values hidden = project(model, "decoder.blocks.0.ffn.up", trace.inputs[1], 6);
    const Values gate = activation == Activation::swiglu
                            ? project(model, "decoder.blocks.0.ffn.gate", trace.inputs[1], 6)
                            : hidden;
    for (size_t i = 0; i < hidden.size(); ++i) {
      const double g = gate[i], sigmoid = 1 / (1 + std::exp(-g));
      hidden[i] *= activation == Activation::gelu   ? (1 + std::erf(g / std::numbers::sqrt2)) / 2
                   : activation == Activation::relu ? (g > 0 ? 1 : 0)
                   : activation == Activation::silu ? sigmoid
                                                    : g * sigmoid;
    }
    CHECK_THAT(trace.branches[1], near(project(model, "decoder.blocks.0.ffn.down", hidden, 10)));
  }
}

TEST_CASE("attention with rope and a norm on each head follows its equation") {
  RunOptions options = tiny_options(scheme::builtin("post-ln"));
  options.model.width = 8;
  options.model.norm = Norm::rms;
  options.model.positions = Positions::rope;
  options.model.qk_norm = QkNorm::on;
  ModelHarness model(options);
  model.perturb();
  const ModelHarness::Trace trace = model.trace();
  const std::string attn = "decoder.blocks.0.attn.";
  CHECK(trace.inputs[0][9] ==
        model.parameters.at("decoder.embed.weight")[model.batch.input[1] * 8 + 1] * std::sqrt(8.0));
  const auto turned = [&](const std::string& name) {
    Values x = project(model, attn + name, trace.inputs[0], 8);
    const std::span<double> gain = model.parameters.at(attn + name + "_norm.weight");
    for (size_t head = 0; head < x.size(); head += 4) {
      const double size = std::sqrt(std::pow(deviation({&x[head], 4}), 2) + 1e-5);
      for (const size_t i : {0, 2}) {
        const double angle = double(head / 8 % 5) * (i == 0 ? 1 : 0.01);  // 10000^(−i/4)
        const double a = gain[i] * x[head + i] / size, b = gain[i + 1] * x[head + i + 1] / size;
        x[head + i] = a * std::cos(angle) - b * std::sin(angle);
        x[head + i + 1] = a * std::sin(angle) + b * std::cos(angle);
      }
    }
    return x;
  };
  const Values q = turned("q"), k = turned("k"), v = project(model, attn + "v", trace.inputs[0], 8);
  Values mixed(80);
  for (size_t i = 0; i < 80; ++i) {
    const size_t head = i % 8 / 4 * 4;
    double total = 0;
    for (size_t key = i / 40 * 5; key <= i / 8; ++key) {
      const double* query = &q[i / 8 * 8 + head];
      const double weight =
          std::exp(std::inner_product(query, query + 4, &k[key * 8 + head], 0.0) / 2);
      mixed[i] += weight * v[key * 8 + i % 8];
      total += weight;
    }
    mixed[i] /= total;
  }
  CHECK_THAT(trace.branches[0], near(project(model, attn + "o", mixed, 8)));
}

TEST_CASE("dropout drops its share, and another at each step and sublayer") {
  RunOptions options = tiny_options(scheme::builtin("pre-ln"));
  options.model.dropout = 0.25;
  options.data.batch = 100;
  ModelHarness model(options);
  const auto mask = [&](int layer) {
    const ModelHarness::Trace t = model.trace();
    std::vector<int> kept;
    kept.reserve(t.inputs[layer].size());
    for (size_t i = 0; i < t.inputs[layer].size(); ++i) {
      kept.push_back(
          int(std::round(3 * (t.outputs[layer][i] - t.inputs[layer][i]) / t.branches[layer][i])));
    }
    return kept;
  };
  const std::vector<int> first = mask(1);
  CHECK(std::ranges::count(first, 0) + std::ranges::count(first, 4) == 3000);  // 0 or 4/3
  CHECK(double(std::ranges::count(first, 0)) == Approx(750).margin(75));
  CHECK((mask(1) == first && mask(2) != first && mask(3) != first));
  model.step = 1;
  CHECK((mask(1) != first));
}

TEST_CASE("each matrix starts with its own deviation and its own draws") {
  RunOptions options = tiny_options(scheme::builtin("deepnorm"));
  options.model.depth = 6;
  options.model.width = 64;
  options.model.ffn = 192;
  const double beta = 0.379918, square = std::sqrt(2.0 / 128), oblong = std::sqrt(2.0 / 256);
  ModelHarness xavier(options);
  const auto of = [](ModelHarness& model, const std::string& name) {
    return deviation(model.parameters.at("decoder.blocks.5." + name));
  };
  for (const auto& [name, want] : {std::pair("attn.q", square),
                                   {"attn.k", square},
                                   {"attn.v", beta * square},
                                   {"attn.o", beta * square},
                                   {"ffn.up", beta * oblong},
                                   {"ffn.down", beta * oblong}}) {
    CHECK(of(xavier, std::string(name) + ".weight") == Approx(want).epsilon(0.04));
    CHECK(of(xavier, std::string(name) + ".bias") == 0);
  }
  std::map<double, std::string> firsts;
  for (const auto& [name, values] : xavier.parameters) {
    if (values.size() > 192) CHECK(firsts.emplace(values[0], name).second);
  }

  options.model.init = Init::torch;
  ModelHarness torch(options);
  CHECK(of(torch, "ffn.down.weight") == Approx(beta / std::sqrt(3 * 192)).epsilon(0.03));
  CHECK(of(torch, "ffn.up.bias") == Approx(1 / std::sqrt(3 * 64)).epsilon(0.12));

  // Another scheme, depth and deviation scale the same draws.
  options.model = {.scheme = scheme::builtin("pre-ln"),
                   .depth = 7,
                   .width = 64,
                   .ffn = 192,
                   .init = Init::normal};
  ModelHarness normal(options);
  const std::string name = "decoder.blocks.5.attn.v.weight";
  CHECK(normal.parameters.at(name)[99] / 0.02 ==
        Approx(xavier.parameters.at(name)[99] / (beta * square)));
}

TEST_CASE("a stack has 2N norms, and one more before the head under pre-ln") {
  for (const auto& [name, norms] : {std::pair("post-ln", 4), {"pre-ln", 5}}) {
    const ModelHarness model(tiny_options(scheme::builtin(name)));
    CHECK(std::ranges::count_if(model.parameters, [](const auto& p) {
            return p.first.ends_with("norm.weight");
          }) == norms);
  }
}

TEST_CASE("deepnorm with alpha and beta of 1 has the bits of post-ln") {
  ModelHarness plain(tiny_options(scheme::builtin("post-ln")));
  ModelHarness deep(tiny_options(scheme::builtin("deepnorm", {{"alpha", "1"}, {"beta", "1"}})));
  CHECK(plain.gradient_and_loss() == deep.gradient_and_loss());
}

}  // namespace depthscope::testing
