#include "model/embedding_and_head.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::model {
namespace {

using autodiff::Tensor;

template <class T>
Tensor<T> embedding_table(StageBuilder<T>& builder) {
  const Architecture& model = builder.stages.architecture();
  if (!model.streams_vocabulary)
    return builder.parameter({0, Role::embedding}, model.vocab, model.width);
  const int64_t held = std::min(2 * builder.stages.shape().rows.count(), model.vocab);
  return builder.parameter({0, Role::embedding}, held, model.width, model.vocab);
}

template <class T>
Tensor<T> look_up_tokens(StageBuilder<T>& builder, bool is_source, double scale) {
  const Architecture& model = builder.stages.architecture();
  const data::Batch& batch = *builder.pass.batch;
  const int32_t* rows = (is_source ? batch.source : batch.input).data();
  int32_t padding = padding_row(model, Role::embedding);
  if (model.streams_vocabulary) {
    rows = batch.input_rank.data();
    const auto held = std::ranges::find(batch.distinct, padding);
    padding = static_cast<int32_t>(held - batch.distinct.begin());
  }
  const std::vector<T>& sinusoids = builder.positions.added;
  const Tensor<T> table = embedding_table(builder);
  if (model.has_large_vocabulary() && !model.streams_vocabulary)
    autodiff::make_gradient_sparse(table);
  return autodiff::embed(table, rows, scale, sinusoids.empty() ? nullptr : sinusoids.data(),
                         padding);
}

// A class token's patch is 0, and it gets its own vector in the place of the bias.
template <class T>
Tensor<T> embed_patches(StageBuilder<T>& builder, double scale) {
  const Architecture& model = builder.stages.architecture();
  const data::Batch& batch = *builder.pass.batch;
  const std::vector<T>& sinusoids = builder.positions.added;
  const Tensor<T> weight =
      builder.parameter({0, Role::patch_weight}, model.patch_values(), model.width);
  const Tensor<T> projected = autodiff::linear(
      autodiff::load(builder.stage.tape(), batch.input_vectors.data(), weight->rows), weight);
  const Tensor<T> bias = autodiff::embed(builder.parameter({0, Role::patch_bias}, 1, model.width),
                                         builder.positions.types.data(), 1,
                                         sinusoids.empty() ? nullptr : sinusoids.data());
  const Tensor<T> x = autodiff::sum<T>({1, projected, 1, bias});
  if (model.class_tokens() == 0) return x;
  const Tensor<T> token = builder.parameter({0, Role::class_token}, 1, model.width);
  return autodiff::sum<T>({1, x, 1, autodiff::embed(token, batch.input.data(), scale, nullptr)});
}

// BERT's masked-language head has these layers before the logits.
template <class T>
Tensor<T> transformed(StageBuilder<T>& builder, Tensor<T> x) {
  Layers<T> layers(builder, 0);
  const Tensor<T> weight = builder.parameter({0, Role::head_dense}, x->cols, x->cols);
  const Tensor<T> bias = builder.parameter({0, Role::head_dense_bias}, 1, x->cols);
  x = autodiff::activate(layers.activation(), autodiff::linear(x, weight, bias));
  return layers.norm(kHeadNorm, {1, x});
}

template <class T>
Tensor<T> whole_head_loss(StageBuilder<T>& builder, Tensor<T> x, Tensor<T> weight, Tensor<T> bias) {
  const Architecture& model = builder.stages.architecture();
  Tensor<T> logits =
      model.tie_embeddings ? autodiff::linear_transposed(x, weight) : autodiff::linear(x, weight);
  if (bias != nullptr)
    logits = autodiff::sum<T>({1, logits, 1, autodiff::broadcast(bias, model.vocab)});
  if (const double cap = model.logit_softcap; cap > 0) {
    logits =
        autodiff::activate(autodiff::ActivationFunction::tanh, autodiff::sum<T>({1 / cap, logits}));
    logits = autodiff::sum<T>({cap, logits});
  }
  builder.taps.logits = logits;
  const int32_t* const targets = builder.pass.batch->target.data();
  if (builder.pass.auxiliary.z == 0)
    return builder.taps.task_loss = autodiff::cross_entropy(logits, targets);
  const auto [total, plain] =
      autodiff::cross_entropy_with_z_loss(logits, targets, builder.pass.auxiliary.z);
  builder.taps.task_loss = plain;
  return total;
}

template <class T>
Tensor<T> sliced_head_loss(StageBuilder<T>& builder, Tensor<T> x, Tensor<T> weight,
                           Tensor<T> bias) {
  const Architecture& model = builder.stages.architecture();
  const Pass<T>& pass = builder.pass;
  autodiff::SlicedHead<T> head{.targets = pass.batch->target.data(),
                               .classes = model.vocab,
                               .transposed = model.tie_embeddings,
                               .softcap = model.logit_softcap,
                               .z_weight = pass.auxiliary.z,
                               .streamed = model.streams_vocabulary,
                               .source = pass.parameters,
                               .held = pass.batch->distinct,
                               .squares = pass.streamed_squares};
  const auto [total, plain, max_logit] = autodiff::sliced_cross_entropy(x, weight, bias, head);
  builder.taps.logits = max_logit;
  builder.taps.task_loss = pass.auxiliary.z > 0 ? plain : total;
  return total;
}

}  // namespace

template <class T>
Tensor<T> embedding_of(StageBuilder<T>& builder) {
  const Architecture& model = builder.stages.architecture();
  const data::Batch& batch = *builder.pass.batch;
  if (model.modality == Modality::vectors) {
    return autodiff::load(builder.stage.tape(), batch.input_vectors.data(), model.width);
  }
  const bool is_source = !builder.stages.in_last_stack(builder.taps.info);
  const double scale =
      model.embedding_scale == EmbeddingScale::one ? 1 : std::sqrt(model.base.stream);
  Tensor<T> x = model.modality == Modality::patches ? embed_patches(builder, scale)
                                                    : look_up_tokens(builder, is_source, scale);
  const auto add_rows = [&](Role role, int64_t table_rows, const std::vector<int32_t>& rows) {
    const Tensor<T> table = builder.parameter({0, role}, table_rows, model.width);
    x = autodiff::sum<T>(
        {1, x, 1, autodiff::embed(table, rows.data(), scale, nullptr, padding_row(model, role))});
  };
  if (model.token_types > 0)
    add_rows(Role::type_embedding, model.token_types, builder.positions.types);
  if (model.learns_positions()) {
    add_rows(Role::position_embedding, model.max_positions,
             is_source ? batch.source_position : batch.input_position);
  }
  if (model.embedding_norm) x = Layers<T>(builder, 0).norm(kEmbeddingNorm, {1, x});
  return builder.dropped(x, 0);
}

template <class T>
void build_head(StageBuilder<T>& builder, Tensor<T> x) {
  const Architecture& model = builder.stages.architecture();
  const data::Batch& batch = *builder.pass.batch;
  builder.taps.head_input = x;
  builder.taps.loss_weight =
      1 / double(std::max<int64_t>(batch.targets() + batch.micro.other_targets, 1));
  const bool is_mlm = model.head == Head::mlm, pools = model.modality == Modality::patches;
  if (pools)
    x = autodiff::pool(x, model.class_tokens() > 0 ? 1 : builder.stages.shape().rows.group_size);
  if (is_mlm) x = transformed(builder, x);
  if (model.width_multiplier() != 1) x = autodiff::sum<T>({1 / model.width_multiplier(), x});
  if (model.modality == Modality::vectors) {
    x = autodiff::linear(x, builder.parameter({0, Role::head}, x->cols, x->cols));
    const auto target = autodiff::load(builder.stage.tape(), batch.target_vectors.data(), x->cols);
    builder.taps.task_loss = autodiff::squared_error(x, target);
    return builder.stage.loss(builder.taps.task_loss, builder.taps.loss_weight);
  }
  const Tensor<T> weight = model.tie_embeddings ? embedding_table(builder)
                           : model.streams_vocabulary
                               ? builder.parameter({0, Role::head}, 1, model.vocab, x->cols)
                               : builder.parameter({0, Role::head}, x->cols, model.vocab);
  const Tensor<T> bias =
      is_mlm || pools ? builder.parameter({0, Role::head_bias}, 1, model.vocab) : nullptr;
  builder.stage.loss(model.has_large_vocabulary() ? sliced_head_loss(builder, x, weight, bias)
                                                  : whole_head_loss(builder, x, weight, bias),
                     builder.taps.loss_weight);
}

template Tensor<float> embedding_of(StageBuilder<float>&);
template Tensor<double> embedding_of(StageBuilder<double>&);
template void build_head(StageBuilder<float>&, Tensor<float>);
template void build_head(StageBuilder<double>&, Tensor<double>);

}  // namespace depthscope::model
