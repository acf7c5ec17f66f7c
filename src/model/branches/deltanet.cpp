// Gated DeltaNet (Yang, Kautz and Hatamizadeh 2024, arXiv:2412.06464), as in Qwen3.5: linear
// attention whose state forgets at a learned rate, and is corrected by each token.
#include "model/branch.hpp"

namespace depthscope::model {
namespace gated_delta {
namespace {

using autodiff::ActivationFunction;
using autodiff::Tensor;
using scheme::Matrix;

constexpr Size kKeys = kSize<&Widths::mixer_keys>, kValues = kSize<&Widths::mixer_values>,
               kHead = kSize<&Widths::mixer_value_size>;
constexpr Size kHeads = [](const Widths& widths) { return kValues(widths) / kHead(widths); };
constexpr Size kTaps = [](const Widths& /*widths*/) { return 4.0; };

// A projection, and then a convolution that starts as PyTorch's does.
struct Convolved {
  Declared projection, convolution;
};
constexpr Convolved convolved(Declared projection, std::string_view convolution) {
  return {projection,
          {.name = convolution, .in = kTaps, .out = projection.out, .least = -0.5, .most = 0.5}};
}

constexpr Convolved kQuery =
    convolved({"deltanet.q", kStream, kKeys, Matrix::q, Bias::off, "q"}, "deltanet.q_conv");
constexpr Convolved kKey =
    convolved({"deltanet.k", kStream, kKeys, Matrix::k, Bias::off, "k"}, "deltanet.k_conv");
constexpr Convolved kValue =
    convolved({"deltanet.v", kStream, kValues, Matrix::v, Bias::off, "v"}, "deltanet.v_conv");
constexpr Declared kOutput{"deltanet.o", kValues, kStream, Matrix::o, Bias::off, "o"};
constexpr Declared kGate{
    .name = "deltanet.out_gate", .in = kStream, .out = kValues, .label = "out_gate"};
constexpr Declared kBeta{.name = "deltanet.beta", .in = kStream, .out = kHeads, .label = "beta"};
constexpr Declared kDecay{.name = "deltanet.decay", .in = kStream, .out = kHeads, .label = "decay"};
constexpr Declared kNorm{.name = "deltanet.norm", .out = kHead};
// The ranges are Mamba 2's: a rate from 1 to 16, and a time step from 0.001 to 0.1.
constexpr Declared kLogRate{.name = "deltanet.log_rate", .out = kHeads, .least = 0, .most = 2.77};
constexpr Declared kStepBias{
    .name = "deltanet.step_bias", .out = kHeads, .least = -6.9, .most = -2.3};

template <class T>
Tensor<T> features(Layers<T>& layers, const Convolved& part, Tensor<T> x) {
  x = layers.project(part.projection, x);
  return activate(ActivationFunction::silu, causal_convolution(x, layers.values(part.convolution)));
}

// Each head as x/√(‖x‖² + 1e-6) times `length`, repeated for the heads of values that share it.
template <class T>
Tensor<T> with_length(const Architecture& model, double length, Tensor<T> x) {
  const auto size = double(model.mixer_head_size);
  x = autodiff::normalize<T>(autodiff::NormKind::rms, {1, x}, nullptr, nullptr, 1e-6 / size,
                             model.mixer_key_heads)
          .out;
  x = autodiff::sum<T>({length / std::sqrt(size), x});
  const int64_t times = model.mixer_heads / model.mixer_key_heads;
  return times > 1 ? repeat_heads(x, model.mixer_head_size, times) : x;
}

// exp(log_rate)·softplus(W x + step_bias), for each head
template <class T>
Tensor<T> decay_rate(Layers<T>& layers, Tensor<T> x) {
  using autodiff::Elementary;
  const Tensor<T> logits = layers.project(kDecay, x);
  const Tensor<T> bias = broadcast(layers.values(kStepBias), logits->cols);
  const Tensor<T> step =
      autodiff::apply(Elementary::softplus, autodiff::sum<T>({1, logits, 1, bias}));
  return multiply(
      autodiff::apply(Elementary::exp, broadcast(layers.values(kLogRate), logits->cols)), step);
}

template <class T>
Tensor<T> build(Layers<T>& layers, Tensor<T> x) {
  const Architecture& model = layers.model();
  const Tensor<T> q =
      with_length(model, 1 / std::sqrt(double(model.mixer_head_size)), features(layers, kQuery, x));
  const Tensor<T> k = with_length(model, 1, features(layers, kKey, x));
  const Tensor<T> v = features(layers, kValue, x);
  const Tensor<T> rate = decay_rate(layers, x);
  const Tensor<T> beta = activate(ActivationFunction::sigmoid, layers.project(kBeta, x));
  const Tensor<T> heads =
      layers.norm_of_parts(kNorm, delta_rule(q, k, v, side_by_side(rate, beta)), false);
  return layers.last_projection(kOutput,
                                gated(ActivationFunction::silu, layers.project(kGate, x), heads));
}

}  // namespace
}  // namespace gated_delta

Branch deltanet() {
  return Branch([](auto& layers, auto x) { return gated_delta::build(layers, x); });
}

}  // namespace depthscope::model
