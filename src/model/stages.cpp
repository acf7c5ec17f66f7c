// Embedding, block and end of a stack. The scheme's rule decides what a sublayer does.
#include "model/stages.hpp"

#include <algorithm>

#include "model/embedding_and_head.hpp"

namespace depthscope::model {
namespace {

using scheme::Stream;

template <class T>
using Streams = std::array<autodiff::Tensor<T>, scheme::kMaxStreams>;

// Carries out one rule of the scheme on the tape.
template <class T>
class Rule : scheme::StreamOps {
 public:
  using Tensor = autodiff::Tensor<T>;

  Rule(StageBuilder<T>& builder, int sublayer, const Streams<T>& streams)
      : builder_(builder),
        scheme_(builder.stages.scheme()),
        layers_(builder, sublayer),
        sublayer_(sublayer) {
    for (int s = 0; s < scheme_.stream_count(); ++s) handles_[s] = handle(streams[s]);
  }

  Streams<T> update() {
    scheme_.update(layers_.place(), std::span(handles_.data(), scheme_.stream_count()), *this);
    Streams<T> streams{};
    for (int s = 0; s < scheme_.stream_count(); ++s) streams[s] = tensor(handles_[s]);
    return streams;
  }

  Tensor final() {
    return tensor(
        scheme_.final(layers_.place(), std::span(handles_.data(), scheme_.stream_count()), *this));
  }

 private:
  // A handle is twice the tensor's number, plus 1 if that depends on this rule's branch.
  static Stream handle(Tensor x, bool from_branch = false) {
    return 2 * x->number + (from_branch ? 1 : 0);
  }
  static bool is_from_branch(Stream x) { return x != scheme::kNoStream && x % 2 == 1; }
  Tensor tensor(Stream x) const {
    return x == scheme::kNoStream ? nullptr : builder_.stage.tape().value(x / 2);
  }
  SublayerTaps<T>& taps() const { return builder_.taps.sublayers[sublayer_]; }

  // make(terms) gives the tensor.
  template <class Make>
  Stream from_sum(const scheme::Sum& sum, const Make& make) {
    const autodiff::Terms<T> terms{sum.a, tensor(sum.x), sum.b, tensor(sum.y)};
    const bool first = is_from_branch(sum.x), second = is_from_branch(sum.y);
    if (terms.y != nullptr && first != second && taps().residual_sum.x == nullptr) {
      taps().residual_sum = terms;
      taps().branch_is_first = first;
    }
    return handle(make(terms), first || second);
  }

  Stream sum(const scheme::Sum& sum) override { return from_sum(sum, autodiff::sum<T>); }
  Stream norm(int number, const scheme::Sum& sum) override {
    return from_sum(sum, [&](const auto& terms) { return layers_.norm(number, terms, &taps()); });
  }
  Stream branch(Stream x) override { return handle(layers_.branch(tensor(x)), true); }
  Stream multiply(Stream x, Stream y) override {
    return handle(autodiff::multiply(tensor(x), tensor(y)), is_from_branch(x) || is_from_branch(y));
  }

  Stream learned(int index) override {
    const scheme::Learned& learned = scheme_.learned()[index];
    const int64_t width = builder_.stages.architecture().width;
    const ParameterKey key{learned.shared ? 0 : sublayer_, Role::learned, index};
    return handle(
        autodiff::broadcast(builder_.parameter(key, 1, learned.vector ? width : 1), width));
  }

  static Tensor mapped(scheme::Function function, Tensor x, double c) {
    using autodiff::Elementary;
    switch (function) {
      case scheme::Function::shift:
        return autodiff::apply(Elementary::shift, x, c);
      case scheme::Function::power:
        return autodiff::apply(Elementary::power, x, c);
      case scheme::Function::exp:
        return autodiff::apply(Elementary::exp, x);
      case scheme::Function::log:
        return autodiff::apply(Elementary::log, x);
      case scheme::Function::tanh:
        return autodiff::activate(autodiff::ActivationFunction::tanh, x);
      case scheme::Function::relu:
        break;
    }
    return autodiff::activate(autodiff::ActivationFunction::relu, x);
  }

  Stream map(scheme::Function function, Stream x, double c) override {
    return handle(mapped(function, tensor(x), c), is_from_branch(x));
  }

  bool choose(bool condition) override {
    Discovery* const discovery = builder_.discovery;
    return discovery == nullptr ? condition
                                : (discovery->answers >> discovery->questions++ & 1) != 0;
  }

  StageBuilder<T>& builder_;
  const scheme::Scheme& scheme_;
  Layers<T> layers_;
  int sublayer_;
  std::array<Stream, scheme::kMaxStreams> handles_{};
};

template <class T>
Streams<T> inputs(StageBuilder<T>& builder) {
  Streams<T> streams{};
  for (int s = 0; s < builder.stages.shape().streams; ++s) streams[s] = builder.stage.input(s);
  return streams;
}

template <class T>
void build_embedding(StageBuilder<T>& builder) {
  const autodiff::Tensor<T> x = embedding_of(builder);
  for (int s = 0; s < builder.stages.shape().streams; ++s) builder.stage.output(x, s);
}

template <class T>
void build_block(StageBuilder<T>& builder) {
  const int count = builder.stages.shape().streams;
  Streams<T> streams = inputs(builder);
  for (int sublayer = 0; sublayer < builder.taps.info.sublayers; ++sublayer) {
    const Streams<T> before = streams;
    streams = Rule<T>(builder, sublayer, before).update();
    // The sublayer's output needs a tensor of its own, for a gradient of its own.
    const auto is_output = [&](autodiff::Tensor<T> x) { return x == streams[0]; };
    if (std::any_of(before.begin(), before.end(), is_output) ||
        std::any_of(streams.begin() + 1, streams.end(), is_output)) {
      streams[0] = autodiff::sum<T>({1, streams[0]});
    }
    builder.taps.sublayers[sublayer].input = before[0];
    builder.taps.sublayers[sublayer].output = streams[0];
  }
  for (int s = 0; s < count; ++s) builder.stage.output(streams[s], s);
}

template <class T>
void build_end(StageBuilder<T>& builder) {
  autodiff::Tensor<T> x = Rule<T>(builder, 0, inputs(builder)).final();
  if (!builder.stages.in_last_stack(builder.taps.info)) {
    builder.stage.publish(x);
    return;
  }
  build_head(builder, x);
}

}  // namespace

template <class T>
void build_stage(StageBuilder<T>& builder) {
  switch (builder.taps.info.part) {
    case Part::embedding:
      return build_embedding(builder);
    case Part::block:
      return build_block(builder);
    case Part::end:
      return build_end(builder);
  }
}

template void build_stage(StageBuilder<float>&);
template void build_stage(StageBuilder<double>&);

}  // namespace depthscope::model
