// A mixture of experts: a router gives each token a few of many feed-forward networks.
#include <numeric>

#include "model/branch.hpp"
#include "model/feed_forward.hpp"

namespace depthscope::model {
namespace mixture {
namespace {

using autodiff::Tensor;
using scheme::Matrix;

constexpr Size kExperts = kSize<&Widths::experts>, kInner = kSize<&Widths::expert_ffn>,
               kSharedInner = kSize<&Widths::shared_expert>;

constexpr Declared kRouter{.name = "router", .in = kStream, .out = kExperts, .is_readout = true};
constexpr Declared kBalance{.name = "balance", .out = kExperts};
constexpr FeedForward kRouted{
    {"experts.up", kStream, kInner, Matrix::up, Bias::ffn, "up", kExperts},
    {"experts.gate", kStream, kInner, Matrix::gate, Bias::ffn, "gate", kExperts},
    {"experts.down", kInner, kStream, Matrix::down, Bias::ffn, "down", kExperts}};
constexpr FeedForward kShared{
    {"shared.up", kStream, kSharedInner, Matrix::up, Bias::ffn, "shared_up"},
    {"shared.gate", kStream, kSharedInner, Matrix::gate, Bias::ffn, "shared_gate"},
    {"shared.down", kSharedInner, kStream, Matrix::down, Bias::ffn, "shared_down"}};
constexpr Declared kSharedWeight{.name = "shared_weight", .in = kStream, .is_readout = true};

// Each router adds its own losses, as means over the whole batch's tokens.
template <class T>
void add_losses(Layers<T>& layers, Tensor<T> logits, const autodiff::Routing<T>& routing) {
  const StageBuilder<T>& builder = layers.builder();
  const autodiff::Rows& rows = builder.stages.shape().rows;
  const int32_t* const lengths = layers.lengths();
  const data::MicroBatch& micro = builder.pass.batch->micro;
  const int64_t others =
      builder.stages.in_last_stack(builder.taps.info) ? micro.other_inputs : micro.other_sources;
  const double share =
      1 / (lengths != nullptr ? std::accumulate(lengths, lengths + rows.groups, double(others))
                              : double(rows.count() * micro.count));
  const AuxiliaryLosses& weights = builder.pass.auxiliary;
  if (weights.balance > 0) builder.stage.loss(balance_loss(routing), weights.balance * share);
  if (weights.router_z > 0)
    builder.stage.loss(squared_log_sum(logits, lengths), weights.router_z * share);
}

template <class T>
autodiff::Routing<T> route(Layers<T>& layers, Tensor<T> x) {
  const Architecture& model = layers.model();
  const Tensor<T> logits = layers.project(kRouter, x);
  const Tensor<T> scores = model.router == Router::softmax
                               ? softmax(logits, model.experts)
                               : activate(autodiff::ActivationFunction::sigmoid, logits);
  scores->format = autodiff::NumberFormat::full;  // as in every released model
  const autodiff::Routing<T> routing = autodiff::route(
      scores, model.balance_rate > 0 ? layers.values(kBalance, Role::balancing_bias) : nullptr,
      {model.top_k, model.renormalises, layers.lengths()});
  layers.taps().router_logits = logits;
  layers.taps().routing = routing;
  add_losses(layers, logits, routing);
  return routing;
}

template <class T>
Tensor<T> build(Layers<T>& layers, Tensor<T> x) {
  const Architecture& model = layers.model();
  const autodiff::Routing<T> routing = route(layers, x);
  const Tensor<T> routed =
      combine(feed_forward(layers, kRouted, dispatch(x, routing), &routing), routing);
  if (model.shared_expert == 0) return routed;
  Tensor<T> shared = feed_forward(layers, kShared, x);
  if (model.shared_expert_gate) {
    shared = gated(autodiff::ActivationFunction::sigmoid,
                   expand(layers.project(kSharedWeight, x), {1, 1}, {1, model.width}), shared);
  }
  return autodiff::sum<T>({1, routed, 1, shared});
}

}  // namespace
}  // namespace mixture

Branch ffn_experts() {
  return Branch([](auto& layers, auto x) { return mixture::build(layers, x); });
}

}  // namespace depthscope::model
