#include "model/layers.hpp"

#include <cmath>

namespace depthscope::model {

using autodiff::ActivationFunction;
using autodiff::NormKind;
using scheme::Matrix;

template <class T>
autodiff::Tensor<T> StageBuilder<T>::parameter(const ParameterKey& key, int64_t rows, int64_t cols,
                                               int64_t streamed_rows) {
  const Parameter* known = list.find(key);
  if (known == nullptr) {
    if (discovery == nullptr)
      throw std::logic_error("a stage uses a parameter that it does not have");
    known = &discovery->list.add(key, rows, cols, streamed_rows);
    stage.tape().parameter(nullptr, rows, cols);
  }
  return tensor_of(stage, *known);
}

// `mask` tells the masks of one stage apart.
template <class T>
autodiff::Tensor<T> StageBuilder<T>::dropped(autodiff::Tensor<T> x, int64_t mask) {
  // This is part of every mask's key, so changing it would change the results of stored runs. A
  // block with more sublayers needs keys from another range.
  constexpr int64_t kMasksPerStage = 3;
  static_assert(kMaxSublayers <= kMasksPerStage);
  const double rate = stages.architecture().dropout;
  if (rate == 0 || !pass.training) return x;
  const auto stream = static_cast<uint64_t>(pass.step) << 32 |
                      static_cast<uint64_t>(stage.index() * kMasksPerStage + mask);
  return autodiff::dropout(x, rate, {seed, stream}, pass.batch->micro.index * x->size());
}

template <class T>
Layers<T>::Layers(StageBuilder<T>& builder, int sublayer)
    : builder_(builder),
      model_(builder.stages.architecture()),
      sublayer_(sublayer),
      place_(builder.stages.place(builder.taps.info, sublayer, builder.pass.step)) {}

template <class T>
bool Layers<T>::has_bias(Matrix matrix) const {
  switch (model_.bias) {
    case Bias::qkv:
      return matrix <= Matrix::v;
    case Bias::attention:
      return matrix <= Matrix::o;
    case Bias::ffn:
      return matrix > Matrix::o;
    case Bias::off:
    case Bias::on:
      break;
  }
  return model_.bias == Bias::on;
}

template <class T>
auto Layers<T>::project(Matrix matrix, Tensor x, int64_t cols) -> Tensor {
  const auto index = static_cast<int>(matrix);
  Tensor weight = builder_.parameter({sublayer_, Role::weight, index}, x->cols, cols);
  return autodiff::linear(
      x, weight,
      has_bias(matrix) ? builder_.parameter({sublayer_, Role::bias, index}, 1, cols) : nullptr);
}

// Layer norm if that is the run's kind, else RMS norm.
template <class T>
autodiff::Normalized<T> Layers<T>::fused_norm(int number, const autodiff::Terms<T>& terms,
                                              int64_t parts) {
  const int64_t size = terms.x->cols / parts;
  const bool centred = model_.norm == Norm::layer;
  Tensor gain = builder_.parameter({sublayer_, Role::norm_gain, number}, 1, size);
  Tensor bias = centred && model_.bias != Bias::off
                    ? builder_.parameter({sublayer_, Role::norm_bias, number}, 1, size)
                    : nullptr;
  return autodiff::normalize(centred ? NormKind::layer : NormKind::rms, terms, gain, bias,
                             model_.eps, parts);
}

template <class T>
auto Layers<T>::repeated(Role role, int number, int64_t size, int64_t cols) -> Tensor {
  const Tensor parameter = builder_.parameter({sublayer_, role, number}, 1, size);
  if (size == 1 || size == cols) return autodiff::broadcast(parameter, cols);
  return autodiff::expand(autodiff::broadcast(parameter, size), {1, size}, {cols / size, size});
}

template <class T>
auto Layers<T>::norm(int number, const autodiff::Terms<T>& terms, SublayerTaps<T>* taps,
                     int64_t parts) -> Tensor {
  if (builder_.discovery != nullptr) builder_.discovery->has_norm = true;
  SublayerTaps<T> unused;
  SublayerTaps<T>& seen = taps != nullptr ? *taps : unused;
  const int64_t cols = terms.x->cols;
  if (model_.norm == Norm::layer || model_.norm == Norm::rms) {
    const auto [out, length] = fused_norm(number, terms, parts);
    seen.norm_input_length = length;
    return out;
  }
  if (model_.norm == Norm::scale) {
    const auto [normalized, length] =
        autodiff::normalize(NormKind::length, terms, nullptr, nullptr, model_.eps, parts);
    seen.norm_input_length = length;
    return autodiff::multiply(normalized, repeated(Role::norm_gain, number, 1, cols));
  }
  Tensor x = seen.norm_input = autodiff::sum(terms);
  x = model_.norm == Norm::dyt
          ? autodiff::activate(ActivationFunction::tanh,
                               autodiff::multiply(x, repeated(Role::norm_slope, number, 1, cols)))
          : autodiff::standardize_columns(x, model_.norm == Norm::instance, builder_.taps.lengths,
                                          model_.eps);
  x = autodiff::multiply(x, repeated(Role::norm_gain, number, cols / parts, cols));
  return model_.bias != Bias::off
             ? autodiff::sum<T>({1, x, 1, repeated(Role::norm_bias, number, cols / parts, cols)})
             : x;
}

template <class T>
auto Layers<T>::queries_or_keys(Matrix matrix, Tensor x) -> Tensor {
  const int64_t heads = matrix == Matrix::q ? model_.heads : model_.kv_heads;
  x = project(matrix, x, heads * model_.head_size);
  if (model_.qk_norm != QkNorm::off) {
    x = fused_norm(matrix == Matrix::q ? kQueryNorm : kKeyNorm, {1, x},
                   model_.qk_norm == QkNorm::on ? heads : 1)
            .out;
  }
  if (model_.positions == Positions::rope && place_.kind == scheme::Kind::attn) {
    x = autodiff::rotate(
        temporary(x), builder_.positions.rope.data(),
        {model_.head_size, model_.rope_features(), model_.rope_layout == RopeLayout::halves});
  }
  return temporary(x);
}

template <class T>
auto Layers<T>::shared_by_heads(Tensor x) const -> Tensor {
  const int64_t times = model_.heads / model_.kv_heads;
  return times > 1 ? autodiff::repeat_heads(x, model_.head_size, times) : x;
}

template <class T>
auto Layers<T>::attention(Tensor x) -> Tensor {
  const Pass<T>& pass = builder_.pass;
  const bool cross = place_.kind == scheme::Kind::cross;
  const std::vector<int32_t>& source_length = pass.batch->source_length;
  const int64_t heads = builder_.stages.shape().rows.groups * model_.heads;
  Tensor memory = cross ? builder_.stage.encoder_memory() : x;
  Tensor q = queries_or_keys(Matrix::q, x);
  Tensor k = shared_by_heads(queries_or_keys(Matrix::k, memory));
  Tensor v = shared_by_heads(project(Matrix::v, memory, model_.kv_heads * model_.head_size));
  const int64_t block = builder_.taps.info.block, every = model_.full_attention_every;
  const bool slides = block >= model_.window_from && (every == 0 || (block + 1) % every != 0);
  return autodiff::attention(
      q, k, v,
      {.heads = model_.heads,
       .causal = !cross && place_.stack == scheme::Stack::decoder,
       .key_lengths = !cross                  ? builder_.taps.lengths
                      : source_length.empty() ? nullptr
                                              : source_length.data(),
       .summaries =
           pass.attention_heads != nullptr ? pass.attention_heads + sublayer_ * heads : nullptr,
       .query_lengths = builder_.taps.lengths,
       .scale = model_.attention_scale,
       .window = slides ? model_.window : 0,
       .softcap = model_.attention_softcap});
}

template <class T>
ActivationFunction Layers<T>::activation() const {
  switch (model_.activation) {
    case Activation::gelu:
    case Activation::geglu:
      return ActivationFunction::gelu;
    case Activation::gelu_tanh:
    case Activation::geglu_tanh:
      return ActivationFunction::gelu_tanh;
    case Activation::relu:
      return ActivationFunction::relu;
    case Activation::silu:
    case Activation::swiglu:
      break;
  }
  return ActivationFunction::silu;
}

template <class T>
auto Layers<T>::feed_forward(Tensor x) -> Tensor {
  Tensor up = temporary(project(Matrix::up, x, model_.ffn));
  if (!model_.is_gated()) return temporary(autodiff::activate(activation(), up));
  Tensor gate = temporary(project(Matrix::gate, x, model_.ffn));
  return temporary(autodiff::gated(activation(), gate, up));
}

template <class T>
auto Layers<T>::branch(Tensor x) -> Tensor {
  const bool ffn = place_.kind == scheme::Kind::ffn;
  Tensor hidden = ffn ? feed_forward(x) : attention(x);
  if (builder_.stages.scheme().inner_norm(place_)) hidden = norm(kInnerNorm, {1, hidden});
  Tensor out = project(ffn ? Matrix::down : Matrix::o, hidden, model_.width);
  builder_.taps.sublayers[sublayer_].branch = out;
  return builder_.dropped(out, sublayer_);
}

template struct StageBuilder<float>;
template struct StageBuilder<double>;
template class Layers<float>;
template class Layers<double>;

}  // namespace depthscope::model
