// Softmax attention, over the sublayer's input or over the encoder's output.
#include "model/branch.hpp"

namespace depthscope::model {
namespace softmax_attention {
namespace {

using autodiff::Tensor;
using scheme::Matrix;

constexpr Size kQueries = kSize<&Widths::queries>, kKeys = kSize<&Widths::keys>,
               kHead = kSize<&Widths::head>;

constexpr Size kHeads = [](const Widths& widths) { return widths.queries / widths.head; };

constexpr Declared kQuery{"q", kStream, kQueries, Matrix::q, Bias::qkv};
constexpr Declared kKey{"k", kStream, kKeys, Matrix::k, Bias::qkv};
constexpr Declared kValue{"v", kStream, kKeys, Matrix::v, Bias::qkv};
constexpr Declared kOutput{"o", kQueries, kStream, Matrix::o, Bias::attention};
constexpr Declared kGate{"out_gate", kStream, kQueries, std::nullopt, Bias::qkv};
constexpr Declared kHeadGate{"out_gate", kStream, kHeads, std::nullopt, Bias::qkv};
constexpr Declared kSinks{.name = "sinks", .out = kHeads};
constexpr Declared kValueMix{.name = "value_mix", .least = 0.5, .most = 0.5};
// Under --qk-norm on, and under --qk-norm width.
constexpr std::array<Declared, 2> kQueryNorms{
    {{"q_norm", kOne, kHead}, {"q_norm", kOne, kQueries}}};
constexpr std::array<Declared, 2> kKeyNorms{{{"k_norm", kOne, kHead}, {"k_norm", kOne, kKeys}}};

template <class T>
Tensor<T> normalised_and_rotated(Layers<T>& layers, const std::array<Declared, 2>& norms,
                                 Tensor<T> x) {
  const Architecture& model = layers.model();
  if (model.qk_norm != QkNorm::off) {
    x = layers.norm_of_parts(norms[model.qk_norm == QkNorm::on ? 0 : 1], x,
                             model.norm == Norm::layer);
  }
  if (layers.traits().rotates && layers.place().kind == scheme::Kind::attn) {
    x = autodiff::rotate(
        temporary(x), layers.builder().positions.rope_table(layers.traits().slides),
        {model.head_size, model.rope_features(), model.rope_layout == RopeLayout::halves});
  }
  return temporary(x);
}

template <class T>
Tensor<T> shared_by_heads(const Architecture& model, Tensor<T> x) {
  const int64_t times = model.heads / model.kv_heads;
  return times > 1 ? autodiff::repeat_heads(x, model.head_size, times) : x;
}

// v + c·(v₁ − v) (Zhou et al. 2024, arXiv:2410.17897)
template <class T>
Tensor<T> with_first_values(Layers<T>& layers, Tensor<T> v) {
  if (!layers.model().value_residual || layers.place().kind != scheme::Kind::attn) return v;
  autodiff::Stage<T>& stage = layers.builder().stage;
  const int slot = kFirstValues + layers.builder().taps.info.stack;
  if (layers.traits().gives_values) return stage.publish(v, slot);
  const Tensor<T> change = autodiff::sum<T>({1, stage.published(slot), -1, v});
  return autodiff::sum<T>(
      {1, v, 1, multiply(broadcast(layers.values(kValueMix), v->cols), change)});
}

// sigmoid(W x) ⊙ heads (Qiu et al. 2025, arXiv:2505.06708)
template <class T>
Tensor<T> gated_by(Layers<T>& layers, Tensor<T> x, Tensor<T> heads) {
  const Architecture& model = layers.model();
  if (model.attention_gate == AttentionGate::off) return heads;
  const Tensor<T> gate = model.attention_gate == AttentionGate::on
                             ? layers.project(kGate, x)
                             : autodiff::expand(layers.project(kHeadGate, x), {model.heads, 1},
                                                {model.heads, model.head_size});
  return autodiff::gated(autodiff::ActivationFunction::sigmoid, gate, heads);
}

template <class T>
autodiff::AttentionOptions options_of(Layers<T>& layers) {
  const Architecture& model = layers.model();
  const bool cross = layers.place().kind == scheme::Kind::cross;
  const std::vector<int32_t>& source_length = layers.builder().pass.batch->source_length;
  return {.heads = model.heads,
          .causal = !cross && layers.place().stack == scheme::Stack::decoder,
          .key_lengths = !cross                  ? layers.lengths()
                         : source_length.empty() ? nullptr
                                                 : source_length.data(),
          .summaries = layers.tap_attention_heads(),
          .query_lengths = layers.lengths(),
          .scale = model.attention_scale,
          .window = layers.traits().slides ? model.window : 0,
          .softcap = model.attention_softcap};
}

template <class T>
Tensor<T> build(Layers<T>& layers, Tensor<T> x) {
  const Architecture& model = layers.model();
  const bool cross = layers.place().kind == scheme::Kind::cross;
  const Tensor<T> memory = cross ? layers.builder().stage.published(kEncoderOutput) : x;
  const Tensor<T> q = normalised_and_rotated(layers, kQueryNorms, layers.project(kQuery, x));
  const Tensor<T> k = shared_by_heads(
      model, normalised_and_rotated(layers, kKeyNorms, layers.project(kKey, memory)));
  const Tensor<T> v =
      shared_by_heads(model, with_first_values(layers, layers.project(kValue, memory)));
  const Tensor<T> sinks = model.attention_sinks ? layers.values(kSinks) : nullptr;
  const Tensor<T> heads = autodiff::attention(q, k, v, options_of(layers), sinks);
  return layers.last_projection(kOutput, gated_by(layers, x, heads));
}

}  // namespace
}  // namespace softmax_attention

Branch attention() {
  return Branch([](auto& layers, auto x) { return softmax_attention::build(layers, x); });
}

}  // namespace depthscope::model
