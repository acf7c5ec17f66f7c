#include "train/accumulated_gradients.hpp"

#include <cmath>

namespace depthscope::train {

template <class T>
auto AccumulatedGradients<T>::starts_of(const model::Model<T>& model) -> std::vector<Start> {
  std::vector<Start> starts(model.shape().stages + 1);
  for (int64_t stage = 0; stage < model.shape().stages; ++stage) {
    Start& end = starts[stage + 1] = starts[stage];
    for (const model::Parameter& p : model.parameters().list(stage).parameters()) {
      end = {end.value + model::Packing::padded(p), end.use + 1};
    }
  }
  return starts;
}

template <class T>
AccumulatedGradients<T>::AccumulatedGradients(const model::Model<T>& model)
    : table_(model.parameters()),
      starts_(starts_of(model)),
      values_(starts_.back().value * sizeof(T)) {
  exponents_.fill(std::vector<int>(starts_.back().use));
}

template <class T>
int64_t AccumulatedGradients<T>::bytes(const model::Model<T>& model) {
  const Start end = starts_of(model).back();
  return end.value * sizeof(T) + kSets * end.use * sizeof(int) +
         (model.shape().stages + 1) * sizeof(Start);
}

template <class T>
void AccumulatedGradients<T>::begin_pass(const data::Batch& batch) {
  held_ = batch.micro.is_first() ? 0 : held_ + (has_targets_ ? 1 : 0);
  has_targets_ = batch.targets() > 0;
  is_last_ = batch.micro.is_last();
}

// The zeros of a micro-batch without targets must not set a scale that flushes the others away.
template <class T>
void AccumulatedGradients<T>::add(const autodiff::Worker<T>& worker,
                                  const autodiff::Stage<T>& stage) {
  if (!has_targets_ && !is_last_) return;
  auto [offset, number] = starts_[stage.index()];
  for (const model::Parameter& parameter : table_.list(stage.index()).parameters()) {
    const autodiff::Tensor<T> p = model::tensor_of(stage, parameter);
    const int earlier = held_ > 0 ? exponents_[set_of(held_ - 1)][number] : p->exponent;
    const int common = has_targets_ ? std::max(earlier, p->exponent) : earlier;
    const T own_scale = has_targets_ ? std::ldexp(T(1), p->exponent - common) : 0;
    for_own_slabs(p, [&](const Slab& slab) {
      T *const own = p->grad + slab.first, *const sum = values_.data<T>() + offset + slab.first;
      if (!p->has_gradient_in(slab.number)) {
        std::fill_n(own, slab.size, T(0));
        p->used_slabs->data[slab.number] = 1;
      }
      worker.kernels.combine(slab.size, own_scale, own, std::ldexp(T(1), earlier - common),
                             held_ > 0 ? sum : nullptr, is_last_ ? own : sum);
    });
    if (is_last_) p->exponent = common;
    if (worker.index == 0) exponents_[set_of(held_)][number] = common;
    offset += model::Packing::padded(parameter);
    ++number;
  }
}

template class AccumulatedGradients<float>;
template class AccumulatedGradients<double>;

}  // namespace depthscope::train
