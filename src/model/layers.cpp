#include "model/layers.hpp"

#include <cmath>

namespace depthscope::model {

using autodiff::ActivationFunction;
using autodiff::NormKind;
using scheme::Matrix;

namespace {

template <class T>
std::vector<T> sinusoids(int64_t positions, int64_t features) {
  std::vector<T> table(positions * features);
  for (int64_t feature = 0; feature < features; ++feature) {
    const double rate = std::pow(10000.0, -double(feature - feature % 2) / double(features));
    for (int64_t position = 0; position < positions; ++position) {
      const double angle = double(position) * rate;
      table[position * features + feature] =
          T(feature % 2 == 0 ? std::sin(angle) : std::cos(angle));
    }
  }
  return table;
}

}  // namespace

template <class T>
PositionTables<T>::PositionTables(const Architecture& model, int64_t seq) {
  if (model.positions == Positions::sinusoidal) added = sinusoids<T>(seq, model.width);
  if (model.positions == Positions::rope) rope = sinusoids<T>(seq, model.width / model.heads);
}

template <class T>
autodiff::Tensor<T> StageBuilder<T>::parameter(const ParameterKey& key, int64_t rows,
                                               int64_t cols) {
  const Parameter* known = list.find(key);
  if (known == nullptr) {
    if (discovery == nullptr)
      throw std::logic_error("a stage uses a parameter that it does not have");
    known = &discovery->list.add(key, rows, cols);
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
  return autodiff::dropout(x, rate, {seed, stream});
}

template <class T>
Layers<T>::Layers(StageBuilder<T>& builder, int sublayer)
    : builder_(builder),
      model_(builder.stages.architecture()),
      sublayer_(sublayer),
      place_(builder.stages.place(builder.taps.info, sublayer, builder.pass.step)) {}

template <class T>
auto Layers<T>::project(Matrix matrix, Tensor x, int64_t cols) -> Tensor {
  const auto index = static_cast<int>(matrix);
  Tensor weight = builder_.parameter({sublayer_, Role::weight, index}, x->cols, cols);
  return autodiff::linear(
      x, weight,
      model_.bias ? builder_.parameter({sublayer_, Role::bias, index}, 1, cols) : nullptr);
}

// Layer norm if that is the run's kind, else RMS norm.
template <class T>
autodiff::Normalized<T> Layers<T>::fused_norm(int number, const autodiff::Terms<T>& terms,
                                              int64_t parts) {
  const int64_t size = terms.x->cols / parts;
  const bool centred = model_.norm == Norm::layer;
  Tensor gain = builder_.parameter({sublayer_, Role::norm_gain, number}, 1, size);
  Tensor bias = centred && model_.bias
                    ? builder_.parameter({sublayer_, Role::norm_bias, number}, 1, size)
                    : nullptr;
  return autodiff::normalize(centred ? NormKind::layer : NormKind::rms, terms, gain, bias,
                             model_.eps, parts);
}

template <class T>
auto Layers<T>::repeated(Role role, int number, int64_t size, int64_t cols) -> Tensor {
  return autodiff::broadcast(builder_.parameter({sublayer_, role, number}, 1, size), cols);
}

template <class T>
auto Layers<T>::norm(int number, const autodiff::Terms<T>& terms, SublayerTaps<T>* taps) -> Tensor {
  if (builder_.discovery != nullptr) builder_.discovery->has_norm = true;
  SublayerTaps<T> unused;
  SublayerTaps<T>& seen = taps != nullptr ? *taps : unused;
  const int64_t cols = terms.x->cols;
  if (model_.norm == Norm::layer || model_.norm == Norm::rms) {
    const auto [out, length] = fused_norm(number, terms, 1);
    seen.norm_input_length = length;
    return out;
  }
  if (model_.norm == Norm::scale) {
    const auto [normalized, length] =
        autodiff::normalize(NormKind::length, terms, nullptr, nullptr, model_.eps);
    seen.norm_input_length = length;
    return autodiff::multiply(normalized, repeated(Role::norm_gain, number, 1, cols));
  }
  Tensor x = seen.norm_input = autodiff::sum(terms);
  x = model_.norm == Norm::dyt
          ? autodiff::activate(ActivationFunction::tanh,
                               autodiff::multiply(x, repeated(Role::norm_slope, number, 1, cols)))
          : autodiff::standardize_columns(x, model_.norm == Norm::instance, builder_.taps.lengths,
                                          model_.eps);
  x = autodiff::multiply(x, repeated(Role::norm_gain, number, cols, cols));
  return model_.bias ? autodiff::sum<T>({1, x, 1, repeated(Role::norm_bias, number, cols, cols)})
                     : x;
}

template <class T>
auto Layers<T>::queries_or_keys(Matrix matrix, Tensor x) -> Tensor {
  x = project(matrix, x, model_.width);
  if (model_.qk_norm != QkNorm::off) {
    x = fused_norm(matrix == Matrix::q ? kQueryNorm : kKeyNorm, {1, x},
                   model_.qk_norm == QkNorm::on ? model_.heads : 1)
            .out;
  }
  if (model_.positions == Positions::rope && place_.kind == scheme::Kind::attn) {
    x = autodiff::rotate_pairs(x, builder_.positions.rope.data(), model_.width / model_.heads);
  }
  return x;
}

template <class T>
auto Layers<T>::attention(Tensor x) -> Tensor {
  const Pass<T>& pass = builder_.pass;
  const bool cross = place_.kind == scheme::Kind::cross;
  const std::vector<int32_t>& source_length = pass.batch->source_length;
  const int64_t heads = builder_.stages.shape().rows.groups * model_.heads;
  Tensor memory = cross ? builder_.stage.encoder_memory() : x;
  Tensor q = queries_or_keys(Matrix::q, x);
  Tensor k = queries_or_keys(Matrix::k, memory);
  return autodiff::attention(
      q, k, project(Matrix::v, memory, model_.width),
      {.heads = model_.heads,
       .causal = !cross && place_.stack == scheme::Stack::decoder,
       .key_lengths = !cross                  ? builder_.taps.lengths
                      : source_length.empty() ? nullptr
                                              : source_length.data(),
       .summaries =
           pass.attention_heads != nullptr ? pass.attention_heads + sublayer_ * heads : nullptr,
       .query_lengths = builder_.taps.lengths});
}

template <class T>
auto Layers<T>::feed_forward(Tensor x) -> Tensor {
  Tensor up = project(Matrix::up, x, model_.ffn);
  switch (model_.activation) {
    case Activation::gelu:
      return autodiff::activate(ActivationFunction::gelu, up);
    case Activation::relu:
      return autodiff::activate(ActivationFunction::relu, up);
    case Activation::silu:
      return autodiff::activate(ActivationFunction::silu, up);
    case Activation::swiglu:
      break;
  }
  return autodiff::multiply(
      autodiff::activate(ActivationFunction::silu, project(Matrix::gate, x, model_.ffn)), up);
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

template struct PositionTables<float>;
template struct PositionTables<double>;
template struct StageBuilder<float>;
template struct StageBuilder<double>;
template class Layers<float>;
template class Layers<double>;

}  // namespace depthscope::model
