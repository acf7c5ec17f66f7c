#include "model/initial.hpp"

#include <cmath>
#include <optional>

#include "model/width_scaling.hpp"

namespace depthscope::model {
namespace {

using kernels::Distribution;

// centre + scale × a draw, or without a distribution the constant `scale`.
struct Start {
  double scale;
  std::optional<Distribution> distribution = std::nullopt;
  double centre = 0;
};

// `given` is a standard deviation in place of that of --init. `shape` is the stored one.
Start weight_start(const Architecture& model, Fans shape, double gain,
                   std::optional<double> given) {
  if (model.init == Init::torch) {  // uniform within ±1/√fan-in; its deviation is the bound/√3
    return {gain * (given ? *given * std::sqrt(3.0) : 1 / std::sqrt(shape.in)),
            Distribution::uniform};
  }
  // The other two fall with the root of the width by themselves, as μP needs.
  const double base = model.init == Init::xavier
                          ? std::sqrt(2 / (shape.in + shape.out))
                          : model.init_std / std::sqrt(model.real.stream / model.base.stream);
  return {gain * given.value_or(base), Distribution::normal};
}

Start start_of(const StageMap& stages, const StageInfo& info, const Parameter& p) {
  const Architecture& model = stages.architecture();
  const scheme::Place place = stages.place(info, p.key.sublayer);
  const Fans own = fans_at(model.own, stages, place, p.key);
  const Fans real = fans_at(model.real, stages, place, p.key);
  // A proxy draws as the real model does, and then makes up for the terms that each sum lacks.
  const auto drawn = [&](Fans shape, double gain = 1, std::optional<double> given = std::nullopt) {
    return weight_start(model, shape, gain * std::sqrt(real.in / own.in), given);
  };
  const double table_std =
      model.init == Init::normal_all ? model.init_std : 1 / std::sqrt(model.base.stream);
  switch (p.key.role) {
    case Role::weight: {
      const std::optional<scheme::Matrix> like = p.key.declared->like;
      if (!like) return drawn(real);
      return drawn(real, stages.scheme().gain(*like, place),
                   stages.scheme().weight_std(*like, place));
    }
    case Role::head_dense:
      return drawn(real);
    case Role::bias:
      if (model.init != Init::torch) return {0};
      return {1 / std::sqrt(p.key.declared->in(model.real)), Distribution::uniform};
    case Role::branch_values: {
      const double least = p.key.declared->least, most = p.key.declared->most;
      if (least == most) return {least};
      return {(most - least) / 2, Distribution::uniform, (most + least) / 2};
    }
    case Role::norm_gain:
      return {is_length_norm(model, p.key.index) ? std::sqrt(own.out) : 1};
    case Role::norm_bias:
    case Role::balancing_bias:
    case Role::head_bias:
    case Role::head_dense_bias:
    case Role::patch_bias:
      return {0};
    case Role::norm_slope:
      return {0.5};
    case Role::learned: {  // without its `init`, which add_learned_start() adds
      const auto [gain, deviation] = stages.scheme().learned_draw(p.key.index, place);
      if (!gain && !deviation) return {0};
      const auto [first, second, third] =
          stages.scheme().learned_sizes(p.key.index, place.d(), place.d_ffn(), place);
      const bool is_row = stages.scheme().learned()[p.key.index].rank == 1;
      return drawn(is_row ? Fans{1, first} : Fans{first, second * third}, gain.value_or(1),
                   deviation);
    }
    case Role::patch_weight:  // a patch then has the variance 1, as a token has
      return {(model.init == Init::normal_all ? model.init_std : 1 / std::sqrt(own.in)) *
                  stages.scheme().embedding_gain(place),
              Distribution::normal};
    case Role::class_token:
    case Role::embedding:
    case Role::position_embedding:
    case Role::type_embedding:
      return {table_std * stages.scheme().embedding_gain(place), Distribution::normal};
    case Role::head:
      break;
  }
  return {table_std * head_gain(model), Distribution::normal};
}

// To the entries `entries` of a learned value, of which the first is at `values`.
template <class T>
void add_learned_start(const StageMap& stages, const Home& home, autodiff::Range entries,
                       T* values) {
  const scheme::Scheme& scheme = stages.scheme();
  const ParameterKey& key = home.parameter->key;
  scheme::Place place = stages.place(stages.info(home.stage), key.sublayer);
  const scheme::LearnedShape shape = scheme.learned_shape(key.index, place);
  const bool by_entry = scheme.starts_by_entry(key.index);
  T start = 0;
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (by_entry || entry == entries.begin) {
      shape.name_entry(entry, place);
      start = T(scheme.learned_start(key.index, place));
    }
    *values++ += start;
  }
}

}  // namespace

double initial_std(const ParameterTable& table, const Home& home) {
  const Start start = start_of(table.stages(), table.stages().info(home.stage), *home.parameter);
  return std::abs(start.scale) / (start.distribution == Distribution::uniform ? std::sqrt(3.0) : 1);
}

template <class T>
void draw_initial(const kernels::Kernels<T>& kernels, const ParameterTable& table, uint64_t seed,
                  const Home& home, const Window<T>& window) {
  const auto [rows, cols, values, stride] = window;
  if (rows.empty()) return;
  const Parameter& parameter = *home.parameter;
  const Start start = start_of(table.stages(), table.stages().info(home.stage), parameter);
  const int64_t rows_at_once =
      cols.size() == parameter.cols && stride == parameter.cols ? rows.size() : 1;
  for (int64_t row = rows.begin; row < rows.end; row += rows_at_once) {
    T* const to = values + (row - rows.begin) * stride;
    const int64_t first = row * parameter.cols + cols.begin, count = rows_at_once * cols.size();
    if (start.distribution) {
      kernels.draw(*start.distribution, {seed, table.name(home).hash()}, first, count,
                   float(start.scale), to);
      for (int64_t i = 0; start.centre != 0 && i < count; ++i) to[i] += T(start.centre);
    } else {
      std::fill_n(to, count, T(start.scale));
    }
    if (parameter.key.role == Role::learned) {
      add_learned_start(table.stages(), home, {first, first + count}, to);
    }
    kernels.round_in_place(weight_format(table.stages().architecture().precision), count, to);
  }
  const int64_t padding = padding_row(table.stages().architecture(), parameter.key.role);
  if (padding >= rows.begin && padding < rows.end) {
    std::fill_n(values + (padding - rows.begin) * stride, cols.size(), T(0));
  }
}

template void draw_initial(const kernels::Kernels<float>&, const ParameterTable&, uint64_t,
                           const Home&, const Window<float>&);
template void draw_initial(const kernels::Kernels<double>&, const ParameterTable&, uint64_t,
                           const Home&, const Window<double>&);

}  // namespace depthscope::model
