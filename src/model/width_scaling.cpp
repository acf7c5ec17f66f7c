#include "model/width_scaling.hpp"

#include <cmath>

namespace depthscope::model {
namespace {

using scheme::Matrix;

Fans of_matrix(const Widths& widths, Matrix matrix) {
  switch (matrix) {
    case Matrix::q:
      return {widths.stream, widths.queries};
    case Matrix::k:
    case Matrix::v:
      return {widths.stream, widths.keys};
    case Matrix::o:
      return {widths.queries, widths.stream};
    case Matrix::up:
    case Matrix::gate:
      return {widths.stream, widths.ffn};
    case Matrix::down:
      break;
  }
  return {widths.ffn, widths.stream};
}

double features_of_norm(const Widths& widths, const Architecture& model, scheme::Kind kind,
                        int number) {
  if (number == kInnerNorm) return kind == scheme::Kind::ffn ? widths.ffn : widths.queries;
  if (number != kQueryNorm && number != kKeyNorm) return widths.stream;
  if (model.qk_norm == QkNorm::on) return widths.head;
  return number == kQueryNorm ? widths.queries : widths.keys;
}

}  // namespace

Fans fans_at(const Widths& widths, const StageMap& stages, const scheme::Place& place,
             const ParameterKey& key) {
  const Architecture& model = stages.architecture();
  switch (key.role) {
    case Role::weight:
      return of_matrix(widths, static_cast<Matrix>(key.index));
    case Role::bias:
      return {1, of_matrix(widths, static_cast<Matrix>(key.index)).out};
    case Role::norm_gain:
    case Role::norm_bias:
      return {1, features_of_norm(widths, model, place.kind, key.index)};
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
  const Widths trained = widths_of(model);
  if (trained == widths) return {};
  const scheme::Place place = stages.place(stages.info(stage), key.sublayer);
  const Fans own = fans_at(trained, stages, place, key),
             other = fans_at(widths, stages, place, key);
  const double in = own.in / other.in, out = own.out / other.out;
  // The head's input is divided by `in`, so that it can share its weights with the embedding.
  if (key.role == Role::head) return {in, out, 1, 1 / (in * out)};
  if (key.role == Role::head_bias) return {};
  const double from_head = head_gain(model);  // every other gradient passes through it
  // ScaleNorm's one gain is the length of the result, which grows as the root of its features.
  if (key.role == Role::norm_gain && is_length_norm(model, key.index)) {
    return {1, 1, std::sqrt(out), from_head / std::sqrt(out)};
  }
  return {in, out, 1 / in, from_head / out};
}

}  // namespace depthscope::model
