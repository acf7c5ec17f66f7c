#include "model/layers.hpp"

#include "base/error.hpp"
#include "model/branch.hpp"

namespace depthscope::model {

using autodiff::ActivationFunction;
using autodiff::NormKind;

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
      place_(builder.stages.place(builder.taps.info, sublayer, builder.pass.step)),
      traits_(model_.traits_of(builder.taps.info.block)) {}

template <class T>
auto Layers<T>::project(const Declared& matrix, Tensor x, const autodiff::Routing<T>* routing)
    -> Tensor {
  const bool has_bias =
      matrix.bias != Bias::off && (model_.bias == Bias::on || model_.bias == matrix.bias ||
                                   (model_.bias == Bias::attention && matrix.bias == Bias::qkv));
  const int64_t copies = size(matrix.copies), cols = size(matrix.out);
  const Tensor weight =
      builder_.parameter({sublayer_, Role::weight, 0, &matrix}, copies * size(matrix.in), cols);
  const Tensor bias =
      has_bias ? builder_.parameter({sublayer_, Role::bias, 0, &matrix}, copies, cols) : nullptr;
  return routing != nullptr ? autodiff::linear_by_expert(x, weight, bias, *routing)
                            : autodiff::linear(x, weight, bias);
}

template <class T>
auto Layers<T>::last_projection(const Declared& matrix, Tensor x,
                                const autodiff::Routing<T>* routing) -> Tensor {
  if (builder_.stages.scheme().inner_norm(place_)) {
    if (routing != nullptr && (model_.norm == Norm::batch || model_.norm == Norm::instance)) {
      throw InputError(
          "--norm batch and --norm instance cannot be a scheme's inner norm in --experts");
    }
    x = norm({sublayer_, Role::norm_gain, kInnerNorm, &matrix}, {1, x}, nullptr,
             x->cols / size(matrix.in));
  }
  return project(matrix, x, routing);
}

template <class T>
auto Layers<T>::norm_of_parts(const Declared& declared, Tensor x, bool centred) -> Tensor {
  return fused_norm({sublayer_, Role::norm_gain, kDeclaredNorm, &declared}, {1, x},
                    x->cols / size(declared.out), centred)
      .out;
}

template <class T>
auto Layers<T>::values(const Declared& declared, Role role) -> Tensor {
  return builder_.parameter({sublayer_, role, 0, &declared}, size(declared.in), size(declared.out));
}

template <class T>
kernels::HeadSummary* Layers<T>::tap_attention_heads() {
  taps().has_attention_heads = true;
  kernels::HeadSummary* const all = builder_.pass.attention_heads;
  return all == nullptr ? nullptr
                        : all + sublayer_ * builder_.stages.shape().rows.groups * model_.heads;
}

// A parameter of the norm that has this gain.
template <class T>
auto Layers<T>::beside(ParameterKey gain, Role role, int64_t size) -> Tensor {
  gain.role = role;
  return builder_.parameter(gain, 1, size);
}

template <class T>
autodiff::Normalized<T> Layers<T>::fused_norm(const ParameterKey& gain,
                                              const autodiff::Terms<T>& terms, int64_t parts,
                                              bool centred) {
  const int64_t size = terms.x->cols / parts;
  const Tensor weight = builder_.parameter(gain, 1, size);
  const Tensor bias =
      centred && model_.bias != Bias::off ? beside(gain, Role::norm_bias, size) : nullptr;
  return autodiff::normalize(centred ? NormKind::layer : NormKind::rms, terms, weight, bias,
                             model_.eps, parts);
}

template <class T>
auto Layers<T>::repeated(const ParameterKey& gain, Role role, int64_t size, int64_t cols)
    -> Tensor {
  const Tensor parameter = beside(gain, role, size);
  if (size == 1 || size == cols) return autodiff::broadcast(parameter, cols);
  return autodiff::expand(autodiff::broadcast(parameter, size), {1, size}, {cols / size, size});
}

template <class T>
auto Layers<T>::norm(const ParameterKey& gain, const autodiff::Terms<T>& terms,
                     SublayerTaps<T>* taps, int64_t parts) -> Tensor {
  if (builder_.discovery != nullptr) builder_.discovery->has_norm = true;
  SublayerTaps<T> unused;
  SublayerTaps<T>& seen = taps != nullptr ? *taps : unused;
  const int64_t cols = terms.x->cols;
  if (model_.norm == Norm::layer || model_.norm == Norm::rms) {
    const auto [out, length] = fused_norm(gain, terms, parts, model_.norm == Norm::layer);
    seen.norm_input_length = length;
    return out;
  }
  if (model_.norm == Norm::scale) {
    const auto [normalized, length] =
        autodiff::normalize(NormKind::length, terms, nullptr, nullptr, model_.eps, parts);
    seen.norm_input_length = length;
    return autodiff::multiply(normalized, repeated(gain, Role::norm_gain, 1, cols));
  }
  Tensor x = seen.norm_input = autodiff::sum(terms);
  x = model_.norm == Norm::dyt
          ? autodiff::activate(ActivationFunction::tanh,
                               autodiff::multiply(x, repeated(gain, Role::norm_slope, 1, cols)))
          : autodiff::standardize_columns(x, model_.norm == Norm::instance, builder_.taps.lengths,
                                          model_.eps);
  x = autodiff::multiply(x, repeated(gain, Role::norm_gain, cols / parts, cols));
  return model_.bias != Bias::off
             ? autodiff::sum<T>({1, x, 1, repeated(gain, Role::norm_bias, cols / parts, cols)})
             : x;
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
auto Layers<T>::branch(Tensor x) -> Tensor {
  const std::string_view name = place_.kind == scheme::Kind::ffn
                                    ? (traits_.has_experts ? "ffn_experts" : "ffn_dense")
                                : traits_.has_other_mixer ? std::string_view(model_.mixer)
                                                          : "attention";
  taps().branch = branch_named(name).build(*this, x);
  return builder_.dropped(taps().branch, sublayer_);
}

template struct StageBuilder<float>;
template struct StageBuilder<double>;
template class Layers<float>;
template class Layers<double>;

}  // namespace depthscope::model
