#include "model/rule_ops.hpp"

namespace depthscope::model {
namespace {

using scheme::Shape;
using scheme::Stream;

static_assert(scheme::kMaxSinkhornSize <= kernels::Sinkhorn<float>::kMaxSize &&
              scheme::kMaxSinkhornRounds <= kernels::Sinkhorn<float>::kMaxRounds);

template <class T>
autodiff::Tensor<T> mapped(scheme::Function function, autodiff::Tensor<T> x, double c) {
  using autodiff::ActivationFunction, autodiff::Elementary, scheme::Function;
  switch (function) {
    // clang-format off
    case Function::shift: return autodiff::apply(Elementary::shift, x, c);
    case Function::power: return autodiff::apply(Elementary::power, x, c);
    case Function::exp: return autodiff::apply(Elementary::exp, x);
    case Function::log: return autodiff::apply(Elementary::log, x);
    case Function::abs: return autodiff::apply(Elementary::abs, x);
    case Function::tanh: return autodiff::activate(ActivationFunction::tanh, x);
    case Function::relu: return autodiff::activate(ActivationFunction::relu, x);
    case Function::sigmoid: return autodiff::activate(ActivationFunction::sigmoid, x);
    case Function::silu: return autodiff::activate(ActivationFunction::silu, x);
    case Function::stop_gradient: break;
      // clang-format on
  }
  return autodiff::stop_gradient(x);
}

autodiff::TokenShape sizes(Shape shape) { return {shape.rows, shape.cols}; }

template <class T>
class RuleOps : scheme::StreamOps {
 public:
  using Tensor = autodiff::Tensor<T>;

  RuleOps(StageBuilder<T>& builder, int sublayer, const Streams<T>& streams)
      : builder_(builder),
        scheme_(builder.stages.scheme()),
        model_(builder.stages.architecture()),
        layers_(builder, sublayer),
        sublayer_(sublayer) {
    for (int s = 0; s < scheme_.named_streams(); ++s) handles_[s] = handle(streams[s]);
  }

  Streams<T> update() {
    scheme_.update(layers_.place(), handles_, *this);
    Streams<T> streams{};
    for (int s = 0; s < scheme_.named_streams(); ++s) streams[s] = tensor(handles_[s]);
    return streams;
  }
  Tensor final() { return tensor(scheme_.final(layers_.place(), handles_, *this)); }
  Tensor observe() {
    observes_ = true;
    return tensor(scheme_.observe(layers_.place(), handles_, *this));
  }

 private:
  // A handle is twice the tensor's number, plus 1 if that depends on this rule's branch.
  static Stream handle(Tensor x, bool from_branch = false) {
    return 2 * x->number + (from_branch ? 1 : 0);
  }
  static bool is_from_branch(Stream x) { return x != scheme::kNoStream && x % 2 == 1; }
  // Of a tensor that is made from these.
  static Stream derived(Tensor result, Stream x, Stream y = scheme::kNoStream) {
    return handle(result, is_from_branch(x) || is_from_branch(y));
  }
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

  Tensor without_parameters(autodiff::NormKind kind, const autodiff::Terms<T>& terms,
                            int64_t size) const {
    return autodiff::normalize<T>(kind, terms, nullptr, nullptr, model_.eps, terms.x->cols / size)
        .out;
  }

  Tensor parameter(int index, Shape stored) const {
    const int owner = scheme_.learned()[index].shared ? 0 : sublayer_;
    return builder_.parameter({owner, Role::learned, index}, stored.rows, stored.cols);
  }

  autodiff::Vectors<T> vectors_of(const scheme::Vectors& vectors) const {
    const int64_t first = builder_.stages.first_slot(builder_.taps.info);
    return {
        vectors.width, tensor(vectors.x), &builder_.stage.bank(), {first, first + vectors.kept}};
  }

  Stream sum(const scheme::Sum& sum) override { return from_sum(sum, autodiff::sum<T>); }

  Stream norm(int number, const scheme::Sum& sum) override {
    return from_sum(sum, [&](const auto& terms) {
      if (!observes_) return layers_.norm(number, terms, &taps(), terms.x->cols / model_.width);
      using autodiff::NormKind;
      return without_parameters(model_.norm == Norm::layer ? NormKind::layer : NormKind::rms, terms,
                                model_.width);
    });
  }

  Stream rms(const scheme::Sum& sum, Shape shape) override {
    return from_sum(sum, [&](const auto& terms) {
      return without_parameters(autodiff::NormKind::rms, terms, shape.cols);
    });
  }

  Stream branch(Stream x) override {
    const bool is_muted = builder_.stage.index() == builder_.pass.muted_stage;
    return handle(is_muted ? autodiff::sum<T>({0, tensor(x)}) : layers_.branch(tensor(x)), true);
  }

  Stream learned(int index, Shape stored) override {
    return handle(autodiff::broadcast(parameter(index, stored), stored.size()));
  }
  Stream project(Stream x, int index, Shape stored) override {
    return derived(autodiff::linear_by_parts(tensor(x), parameter(index, stored)), x);
  }

  Stream multiply(Stream x, Stream y) override {
    return derived(autodiff::multiply(tensor(x), tensor(y)), x, y);
  }
  Stream map(scheme::Function function, Stream x, double c) override {
    return derived(mapped(function, tensor(x), c), x);
  }
  Stream expand(Stream x, Shape from, Shape to) override {
    return derived(autodiff::expand(tensor(x), sizes(from), sizes(to)), x);
  }
  Stream sum_to(Stream x, Shape from, Shape to) override {
    return derived(autodiff::sum_to(tensor(x), sizes(from), sizes(to)), x);
  }
  Stream transpose(Stream x, Shape shape) override {
    return derived(autodiff::transpose(tensor(x), sizes(shape)), x);
  }
  Stream softmax(Stream x, Shape shape) override {
    return derived(autodiff::softmax(tensor(x), shape.cols), x);
  }
  Stream sinkhorn(Stream logits, int64_t n, int64_t rounds, double eps) override {
    return derived(autodiff::sinkhorn(tensor(logits), n, rounds, eps), logits);
  }

  Stream mix(Stream weights, const scheme::Vectors& vectors) override {
    return derived(autodiff::mix(tensor(weights), vectors_of(vectors)), weights, vectors.x);
  }
  Stream dots(Stream queries, const scheme::Vectors& vectors) override {
    return derived(autodiff::dots(tensor(queries), vectors_of(vectors)), queries, vectors.x);
  }
  Stream inverse_rms(const scheme::Vectors& vectors) override {
    return derived(autodiff::inverse_rms(builder_.stage.tape(), vectors_of(vectors), model_.eps),
                   vectors.x);
  }
  void keep(Stream x, int64_t row) override {
    builder_.stage.keep(tensor(x), builder_.stages.first_slot(builder_.taps.info) + row);
  }

  void note_mixing(Stream matrix) override {
    if (!observes_ && taps().mixing == nullptr) taps().mixing = tensor(matrix);
  }
  void note_depth_weights(Stream weights) override {
    if (taps().depth_weights == nullptr) taps().depth_weights = tensor(weights);
  }

  bool choose(bool condition) override {
    Discovery* const discovery = builder_.discovery;
    return discovery == nullptr ? condition
                                : (discovery->answers >> discovery->questions++ & 1) != 0;
  }

  StageBuilder<T>& builder_;
  const scheme::Scheme& scheme_;
  const Architecture& model_;
  Layers<T> layers_;
  int sublayer_;
  bool observes_ = false;
  std::array<Stream, scheme::kMaxStreams> handles_{};
};

}  // namespace

template <class T>
Streams<T> apply_update(StageBuilder<T>& builder, int sublayer, const Streams<T>& streams) {
  return RuleOps<T>(builder, sublayer, streams).update();
}

template <class T>
autodiff::Tensor<T> apply_final(StageBuilder<T>& builder, const Streams<T>& streams) {
  return RuleOps<T>(builder, 0, streams).final();
}

template <class T>
autodiff::Tensor<T> apply_observe(StageBuilder<T>& builder, int sublayer,
                                  const Streams<T>& streams) {
  const std::optional<int> stream = builder.stages.scheme().observed_stream();
  return stream ? streams[*stream] : RuleOps<T>(builder, sublayer, streams).observe();
}

template Streams<float> apply_update(StageBuilder<float>&, int, const Streams<float>&);
template Streams<double> apply_update(StageBuilder<double>&, int, const Streams<double>&);
template autodiff::Tensor<float> apply_final(StageBuilder<float>&, const Streams<float>&);
template autodiff::Tensor<double> apply_final(StageBuilder<double>&, const Streams<double>&);
template autodiff::Tensor<float> apply_observe(StageBuilder<float>&, int, const Streams<float>&);
template autodiff::Tensor<double> apply_observe(StageBuilder<double>&, int, const Streams<double>&);

}  // namespace depthscope::model
