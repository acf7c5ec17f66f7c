#include "train/gradient_norms.hpp"

#include <cmath>
#include <numeric>

#include "model/width_scaling.hpp"
#include "stats/moments.hpp"

namespace depthscope::train {
namespace {

int64_t part_count(const model::StageMap& stages) {
  return stages.layers() + 2 * std::ssize(stages.architecture().stacks);
}

int64_t part_of(const model::StageMap& stages, const model::StageInfo& info, int sublayer) {
  if (info.part == model::Part::block) return info.first_layer + sublayer;
  return stages.layers() + 2 * info.stack + (info.part == model::Part::end ? 1 : 0);
}

// From the norm of a proxy's gradient to that which the real model's would have.
double to_real_width(const model::StageMap& stages, int64_t stage, const model::ParameterKey& key) {
  const optim::WidthRatios ratios = ratios_to(stages.architecture().real, stages, stage, key);
  return 1 / (ratios.gradient * std::sqrt(ratios.in * ratios.out));
}

}  // namespace

template <class T>
GradientNorms<T>::GradientNorms(const model::Model<T>& model, const GradientSums<T>& sums)
    : model_(model),
      sums_(sums),
      slabs_(model.most_slabs()),
      parts_(part_count(model.stages())),
      streamed_squares_(model.stages().streamed_squares()) {}

template <class T>
int64_t GradientNorms<T>::bytes(const model::Model<T>& model) {
  return SlabResults<SlabNorms>::bytes(model.most_slabs()) +
         (part_count(model.stages()) + model.stages().streamed_squares()) * sizeof(double);
}

template <class T>
void GradientNorms<T>::gradients_done(const Visit<T>& at) {
  const autodiff::Worker<T>& worker = at.worker;
  const autodiff::Stage<T>& stage = at.stage;
  const bool shared = model_.parameters().is_shared(stage.index());
  model::for_uses(model_.parameters(), stage, [&](const model::Use<T>& use) {
    const std::span<SlabNorms> results = slabs_.of(stage.index(), use.tensor);
    for_own_slabs(use.tensor, [&](const Slab& slab) {
      SlabNorms& norms = results[slab.number];
      norms = {};
      if (use.parameter.key.role == model::Role::balancing_bias) return;
      if (use.tensor->has_gradient_in(slab.number)) {
        norms.use_squares = worker.kernels.sum_squares(slab.size, use.tensor->grad + slab.first);
      }
      if (!shared || !use.at_home) return;
      const auto [values, exponent] = sums_.total(use, slab);
      if (values == nullptr) return;
      norms.sum_norm =
          stats::scaled(std::sqrt(worker.kernels.sum_squares(slab.size, values)), exponent);
    });
  });
}

template <class T>
void GradientNorms<T>::gradients_shared(const Visit<T>& at) {
  const autodiff::Stage<T>& stage = at.stage;
  const model::StageInfo& info = at.taps.info;
  const bool shared = model_.parameters().is_shared(stage.index());
  for_sublayers_to_add_up(at.worker, stage.index(), info, [&](int sublayer) {
    double norm = 0;
    model::for_uses(model_.parameters(), stage, [&](const model::Use<T>& use) {
      if (use.parameter.key.sublayer != sublayer) return;
      const std::span<SlabNorms> slabs = slabs_.of(stage.index(), use.tensor);
      double squares = 0;
      for (const SlabNorms& slab : slabs) squares += slab.use_squares;
      slabs.front().use_norm = stats::scaled(std::sqrt(squares), use.tensor->exponent);
      if (!use.at_home) return;
      const double factor = to_real_width(model_.stages(), stage.index(), use.parameter.key);
      if (shared) {
        for (const SlabNorms& slab : slabs) norm = std::hypot(norm, factor * slab.sum_norm);
      } else {
        norm = std::hypot(norm, factor * slabs.front().use_norm);
      }
    });
    parts_[part_of(model_.stages(), info, sublayer)] = norm;
  });
}

template <class T>
double GradientNorms<T>::of_all_uses(int64_t stage, autodiff::Tensor<T> parameter) const {
  if (!model_.parameters().is_shared(stage)) return of_use(stage, parameter);
  double norm = 0;
  for (const SlabNorms& slab : slabs_.of(stage, parameter)) norm = std::hypot(norm, slab.sum_norm);
  return norm;
}

template <class T>
double GradientNorms<T>::of_streamed_head() const {
  return std::sqrt(
      std::abs(std::accumulate(streamed_squares_.begin(), streamed_squares_.end(), 0.0)));
}

// The parts are divided by the largest, whose square may be beyond a double.
template <class T>
double GradientNorms<T>::total() const {
  const double streamed =
      to_real_width(model_.stages(), model_.shape().stages - 1, {0, model::Role::head}) *
      of_streamed_head();
  double largest = std::max(std::numeric_limits<double>::min(), streamed);
  for (const double norm : parts_) largest = std::max(largest, norm);
  if (std::isinf(largest)) return largest;
  double squares = (streamed / largest) * (streamed / largest);
  for (const double norm : parts_) squares += (norm / largest) * (norm / largest);
  return largest * std::sqrt(squares);
}

template class GradientNorms<float>;
template class GradientNorms<double>;

}  // namespace depthscope::train
