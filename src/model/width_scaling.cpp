#include "model/width_scaling.hpp"

#include <cmath>

namespace depthscope::model {

Fans fans_at(const Widths& widths, const StageMap& stages, const scheme::Place& place,
             const ParameterKey& key) {
  const Architecture& model = stages.architecture();
  switch (key.role) {
    case Role::weight:
      return {key.declared->in(widths), key.declared->out(widths)};
    case Role::bias:
    case Role::branch_values:
    case Role::balancing_bias:
      return {1, key.declared->out(widths)};
    case Role::norm_gain:
    case Role::norm_bias:
      if (key.declared == nullptr) return {1, widths.stream};
      return {1, (key.index == kInnerNorm ? key.declared->in : key.declared->out)(widths)};
    case Role::learned: {
      const auto [first, second, third] = stages.scheme().learned_sizes(
          key.index, std::llround(widths.stream), std::llround(widths.ffn), place);
      return stages.scheme().learned()[key.index].is_weight ? Fans{first, second * third}
                                                            : Fans{1, first * second * third};
    }
    case Role::head:
      return {widths.stream,
              model.modality == Modality::vectors ? widths.stream : double(model.vocab)};
    case Role::head_dense:
      return {widths.stream, widths.stream};
    case Role::patch_weight:
      return {double(model.patch_values()), widths.stream};
    case Role::patch_bias:
    case Role::class_token:
    case Role::head_dense_bias:
    case Role::embedding:
    case Role::position_embedding:
    case Role::type_embedding:
      return {1, widths.stream};
    case Role::norm_slope:
    case Role::head_bias:
      break;
  }
  return {1, 1};
}

double head_gain(const Architecture& model) {
  return model.tie_embeddings ? 1 : std::sqrt(double(model.width) / model.real.stream);
}

// Activations keep their size, so the gradient at each of n features is proportional to 1/n. An
// update is aligned with its input, so the `in` terms of a sum add up without cancelling.
optim::WidthRatios ratios_to(const Widths& widths, const StageMap& stages, int64_t stage,
                             const ParameterKey& key) {
  const Architecture& model = stages.architecture();
  const Widths& trained = model.own;
  if (trained == widths) return {};
  const scheme::Place place = stages.place(stages.info(stage), key.sublayer);
  const Fans own = fans_at(trained, stages, place, key),
             other = fans_at(widths, stages, place, key);
  const double in = own.in / other.in, out = own.out / other.out;
  // The head's input is divided by `in`, so that it can share its weights with the embedding.
  if (key.role == Role::head) return {in, out, 1, 1 / (in * out)};
  if (key.role == Role::head_bias) return {};
  // A logit matters as much at every width.
  if (key.declared != nullptr && key.declared->is_readout) return {in, out, 1 / in, 1};
  const double from_head = head_gain(model);  // every other gradient passes through it
  // ScaleNorm's one gain is the length of the result, which grows as the root of its features.
  if (key.role == Role::norm_gain && is_length_norm(model, key.index)) {
    return {1, 1, std::sqrt(out), from_head / std::sqrt(out)};
  }
  return {in, out, 1 / in, from_head / out};
}

}  // namespace depthscope::model
