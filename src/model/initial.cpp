#include "model/initial.hpp"

#include <cmath>
#include <optional>

namespace depthscope::model {
namespace {

using kernels::Distribution;

// scale × a draw, or without a distribution the constant `scale`.
struct Start {
  double scale;
  std::optional<Distribution> distribution = std::nullopt;
};

Start weight_start(const StageMap& stages, const scheme::Place& place, const Parameter& p) {
  const Architecture& model = stages.architecture();
  const auto matrix = static_cast<scheme::Matrix>(p.key.index);
  const double gain = stages.scheme().gain(matrix, place);
  const std::optional<double> given = stages.scheme().weight_std(matrix, place);
  if (model.init == Init::torch) {  // uniform within ±1/√fan-in; its deviation is the bound/√3
    return {gain * (given ? *given * std::sqrt(3.0) : 1 / std::sqrt(double(p.rows))),
            Distribution::uniform};
  }
  const double base =
      model.init == Init::xavier ? std::sqrt(2 / double(p.rows + p.cols)) : model.init_std;
  return {gain * given.value_or(base), Distribution::normal};
}

Start start_of(const StageMap& stages, const StageInfo& info, const ParameterList& list,
               const Parameter& p) {
  const Architecture& model = stages.architecture();
  const scheme::Place place = stages.place(info, p.key.sublayer);
  const double inverse_root_width = 1 / std::sqrt(double(model.width));
  switch (p.key.role) {
    case Role::weight:
      return weight_start(stages, place, p);
    case Role::bias: {
      if (model.init != Init::torch) return {0};
      const Parameter& weight = *list.find(ParameterKey{p.key.sublayer, Role::weight, p.key.index});
      return {1 / std::sqrt(double(weight.rows)), Distribution::uniform};
    }
    case Role::norm_gain: {
      if (model.norm != Norm::scale || p.key.index > kInnerNorm) return {1};
      const bool hidden = p.key.index == kInnerNorm && place.kind == scheme::Kind::ffn;
      return {std::sqrt(double(hidden ? model.ffn : model.width))};
    }
    case Role::norm_bias:
      return {0};
    case Role::norm_slope:
      return {0.5};
    case Role::learned:
      return {stages.scheme().learned_start(p.key.index, place)};
    case Role::embedding:
      return {inverse_root_width * stages.scheme().embedding_gain(place), Distribution::normal};
    case Role::head:
      break;
  }
  return {inverse_root_width, Distribution::normal};
}

}  // namespace

template <class T>
void draw_initial(const kernels::Kernels<T>& kernels, const ParameterTable& table, uint64_t seed,
                  const Home& home, autodiff::Range rows, T* values) {
  if (rows.empty()) return;
  const Parameter& parameter = *home.parameter;
  const Start start =
      start_of(table.stages(), table.stages().info(home.stage), table.list(home.stage), parameter);
  const int64_t first = rows.begin * parameter.cols, count = rows.size() * parameter.cols;
  if (!start.distribution) {
    std::fill_n(values + first, count, T(start.scale));
    return;
  }
  kernels.draw(*start.distribution, {seed, table.name(home).hash()}, first, count,
               float(start.scale), values + first);
}

template void draw_initial(const kernels::Kernels<float>&, const ParameterTable&, uint64_t,
                           const Home&, autodiff::Range, float*);
template void draw_initial(const kernels::Kernels<double>&, const ParameterTable&, uint64_t,
                           const Home&, autodiff::Range, double*);

}  // namespace depthscope::model
