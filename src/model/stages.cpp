// Embedding, block and end of a stack. The scheme's rule decides what a sublayer does.
#include "model/stages.hpp"

#include <algorithm>

#include "model/embedding_and_head.hpp"
#include "model/rule_ops.hpp"

namespace depthscope::model {
namespace {

template <class T>
Streams<T> inputs(StageBuilder<T>& builder) {
  Streams<T> streams{};
  for (int s = 0; s < builder.stages.shape().streams; ++s) streams[s] = builder.stage.input(s);
  return streams;
}

// Every stream starts as the embedding, and so does `earlier`.
template <class T>
void build_embedding(StageBuilder<T>& builder) {
  const autodiff::ChainShape& shape = builder.stages.shape();
  const autodiff::Tensor<T> x = embedding_of(builder);
  if (builder.stages.has_bank())
    builder.stage.keep(x, builder.stages.first_slot(builder.taps.info));
  builder.stage.output(
      shape.copies > 1 ? autodiff::expand(x, {1, shape.width}, {shape.copies, shape.width}) : x);
  for (int s = 1; s < shape.streams; ++s) builder.stage.output(x, s);
}

// Each observed stream needs a tensor of its own after each sublayer, for a gradient of its own.
template <class T>
void separate_observed(const scheme::Scheme& scheme, const Streams<T>& before, Streams<T>& after) {
  for (int s = 0; s < scheme.named_streams(); ++s) {
    const bool is_shared =
        std::ranges::count(before, after[s]) > 0 || std::ranges::count(after, after[s]) > 1;
    if (is_shared && scheme.observes(s)) after[s] = autodiff::sum<T>({1, after[s]});
  }
}

template <class T>
void build_block(StageBuilder<T>& builder) {
  const std::span taps = std::span(builder.taps.sublayers).first(builder.taps.info.sublayers);
  const Streams<T> first = inputs(builder);
  for (int sublayer = 0; sublayer < std::ssize(taps); ++sublayer) {
    const Streams<T>& before = sublayer == 0 ? first : taps[sublayer - 1].streams;
    taps[sublayer].streams = apply_update(builder, sublayer, before);
    separate_observed<T>(builder.stages.scheme(), before, taps[sublayer].streams);
  }
  for (int s = 0; s < builder.stages.shape().streams; ++s) {
    builder.stage.output(taps.back().streams[s], s);
  }

  if (!builder.pass.training) return;
  builder.stage.tape().begin_observing();
  autodiff::Tensor<T> observed =
      builder.pass.observes_input ? apply_observe(builder, 0, first) : nullptr;
  for (int sublayer = 0; sublayer < std::ssize(taps); ++sublayer) {
    taps[sublayer].input = observed;
    taps[sublayer].output = observed = apply_observe(builder, sublayer, taps[sublayer].streams);
  }
}

template <class T>
void build_end(StageBuilder<T>& builder) {
  autodiff::Tensor<T> x = apply_final(builder, inputs(builder));
  if (!builder.stages.in_last_stack(builder.taps.info)) {
    builder.stage.publish(x, kEncoderOutput);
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
