#include "train/updater.hpp"

#include <algorithm>
#include <cmath>

#include "model/width_scaling.hpp"
#include "train/schedule.hpp"

namespace depthscope::train {

template <class T>
int64_t Updater<T>::workspace_size(const model::Model<T>& model, const ParameterGroups<T>& groups) {
  int64_t size = 0;
  for (const model::ParameterList& list : model.parameters().lists()) {
    for (const model::Parameter& p : list.parameters()) {
      size = std::max(size, groups.optimizer(p).workspace(p.rows_of_copy(), p.cols));
    }
  }
  return kernels::padded_row(size);
}

template <class T>
int64_t Updater<T>::bytes(const model::Model<T>& model, const ParameterGroups<T>& groups,
                          int max_threads) {
  return workspace_size(model, groups) * std::min(max_threads, kMostWholeWorkers) * sizeof(T) +
         SlabResults<optim::Change>::bytes(model.most_slabs()) + embedding_slabs(model);
}

template <class T>
Updater<T>::Updater(const RunOptions& options, const model::Model<T>& model,
                    ParameterGroups<T>& groups, const model::ParameterStore<T>& store,
                    const GradientSums<T>& sums, int max_threads)
    : options_(options.training),
      model_(model),
      groups_(groups),
      store_(store),
      sums_(sums),
      measures_vectors_(options.record.stats.has("parameter_update_ratio")),
      workspace_size_(workspace_size(model, groups)),
      workspaces_(workspace_size_ * std::min(max_threads, kMostWholeWorkers) * sizeof(T)),
      changes_(model.most_slabs()),
      resting_slabs_(embedding_slabs(model)) {}

template <class T>
void Updater<T>::begin_update(int64_t number, int64_t skipped) {
  number_ = number;
  rate_ = scheduled(options_, number, options_.lr);
  independent_decay_ = scheduled(options_, number, options_.weight_decay);
  balance_rate_ = model_.stages().architecture().balance_rate;
  groups_.begin_update(number - skipped);
}

template <class T>
void Updater<T>::clip_to(double gradient_norm) {
  clip_factor_ = options_.clip > 0 ? std::min(1.0, options_.clip / gradient_norm) : 1;
}

template <class T>
void Updater<T>::try_rate(double rate) {
  rate_ = rate;
  independent_decay_ = options_.lr > 0 ? options_.weight_decay * rate / options_.lr : 0;
  balance_rate_ = 0;  // its step does not shrink with the rate
  std::ranges::fill(resting_slabs_, 0);
}

template <class T>
auto Updater<T>::scales_of(int64_t stage) const -> Scales {
  const model::StageMap& stages = model_.stages();
  const model::StageInfo info = stages.info(stage);
  Scales scales;
  for (int sublayer = 0; sublayer < info.sublayers; ++sublayer) {
    const scheme::Place place = stages.place(info, sublayer, number_ - 1);
    scales.rate[sublayer] = stages.scheme().lr_scale(place);
    scales.eps[sublayer] = stages.scheme().adam_eps_scale(place);
  }
  return scales;
}

// All that an optimiser is given but the gradient and the workspace.
template <class T>
optim::Update<T> Updater<T>::whole_update(const Worker& worker, const model::Use<T>& use,
                                          const Scales& scales) const {
  const model::Parameter& parameter = use.parameter;
  const model::StageMap& stages = model_.stages();
  const model::StageInfo info = stages.info(use.home.stage);
  optim::Update<T> update(
      worker.kernels, worker.workspace,
      measures_vectors_ || parameter.is_block_matrix() || info.part != model::Part::block);
  update.rows = parameter.rows;
  update.cols = parameter.cols;
  update.weights = use.tensor->data;
  update.state = store_.state(use.home);
  update.format = weight_format(stages.architecture().precision);
  // Under μP a learned value follows its scheme's own lr_scale.
  const bool is_learned = parameter.key.role == model::Role::learned;
  const Widths& base = is_learned ? stages.architecture().real : stages.architecture().base;
  const optim::WidthRatios ratios = model::ratios_to(base, stages, use.home.stage, parameter.key);
  const double factor =
      groups_.optimizer(parameter).rate_factor(ratios, parameter.rows_of_copy(), parameter.cols);
  update.rate = rate_ * scales.rate[parameter.key.sublayer] * factor;
  update.eps_scale = scales.eps[parameter.key.sublayer] * ratios.gradient;
  bool decays = parameter.is_matrix();
  const auto like = parameter.is_block_matrix() ? parameter.key.declared->like : std::nullopt;
  if (like && stages.scheme().scales_lr_by_matrix()) {
    update.rate *=
        stages.scheme().matrix_lr_scale(*like, stages.place(info, parameter.key.sublayer));
  }
  if (is_learned) {
    const scheme::Place place = stages.place(info, parameter.key.sublayer);
    update.rate *= stages.scheme().learned_lr_scale(parameter.key.index, place);
    decays = stages.scheme().learned()[parameter.key.index].is_weight;
  }
  if (decays && options_.independent_weight_decay) {
    update.independent_decay = independent_decay_;
  } else if (decays) {
    update.weight_decay =
        options_.weight_decay / factor;  // the weights shrink as at the base width
  }
  return update;
}

template <class T>
void Updater<T>::update_own_slabs(const Worker& worker, int64_t stage, const model::Use<T>& use,
                                  const Scales& scales) {
  if (use.tensor->owned.empty()) return;
  const optim::Optimizer<T>& optimizer = groups_.optimizer(use.home);
  const int state_tensors = optimizer.state_tensors();
  const std::span<optim::Change> changes = changes_.of(stage, use.tensor);
  optim::Update<T> update = whole_update(worker, use, scales);
  const auto state = update.state;
  const int stack = model_.stages().info(stage).stack;
  for_own_slabs(use.tensor, [&](const Slab& slab) {
    update.rows = slab.rows;
    update.weights = use.tensor->data + slab.first;
    for (int i = 0; i < state_tensors; ++i) update.state[i] = state[i] + slab.first;
    auto [gradient, exponent] = sums_.total(use, slab);
    std::optional<double> squares;
    if (use.tensor->used_slabs != nullptr) {
      uint8_t& rests = resting_slabs_[stack * use.tensor->slabs() + slab.number];
      const auto is_clear = [&](const T* values) { return is_zero(values, slab.size); };
      rests = gradient == nullptr && optimizer.rests_without_gradient(update) &&
              (rests != 0 ||
               std::all_of(update.state.begin(), update.state.begin() + state_tensors, is_clear));
      // One kernel measures the weights whether or not they rest, so that resting changes no bit.
      squares = worker.kernels.sum_squares(slab.size, update.weights);
      changes[slab.number] = {true, *squares, 0, slab.size, slab.size};
      if (rests != 0) return;
    }
    if (gradient == nullptr) {
      gradient = use.tensor->grad + slab.first;
      std::fill_n(use.tensor->grad + slab.first, slab.size, T(0));
    }
    update.set_gradient(gradient,
                        exponent == 0 ? clip_factor_ : std::ldexp(clip_factor_, exponent));
    changes[slab.number] = optimizer.apply(update);
    if (squares) changes[slab.number].old_squares = *squares;
  });
}

// In the place of a gradient, a router's bias has each expert's excess of tokens.
template <class T>
void Updater<T>::balance(const Worker& worker, int64_t stage, const model::Use<T>& use) {
  for_own_slabs(use.tensor, [&](const Slab& slab) {
    const T* const excess = sums_.total(use, slab).values;
    T* const signs = use.tensor->grad;
    for (int64_t i = 0; i < slab.size; ++i)
      signs[i] = excess == nullptr ? 0 : T(excess[i] > 0) - T(excess[i] < 0);
    optim::Update<T> update = whole_update(worker, use, {});
    update.rate = balance_rate_;
    changes_.of(stage, use.tensor).front() = update.move_along(signs);
  });
}

// Each slab of a sum has its own exponent, so the true, clipped gradient is put back on the tape.
template <class T>
void Updater<T>::gather_own_slabs(const Worker& worker, int64_t stage, const model::Use<T>& use) {
  for_own_slabs(use.tensor, [&](const Slab& slab) {
    changes_.of(stage, use.tensor)[slab.number] = {};
    const auto [gradient, exponent] = sums_.total(use, slab);
    if (gradient == nullptr) std::fill_n(use.tensor->grad + slab.first, slab.size, T(0));
    if (gradient == nullptr || !sums_.holds(use.home)) return;
    worker.kernels.combine(slab.size, T(std::ldexp(clip_factor_, exponent)), gradient, 0, nullptr,
                           use.tensor->grad + slab.first);
  });
}

// Every worker makes the same choice: each parameter goes to the one that has the least work so
// far.
template <class T>
void Updater<T>::update_whole_parameters(const Worker& worker, const Stage& stage,
                                         const Scales& scales) {
  std::array<double, kMostWholeWorkers> work{};
  model::for_uses(model_.parameters(), stage, [&](const model::Use<T>& use) {
    const model::Parameter& p = use.parameter;
    if (!updates(use) || groups_.optimizer(p).is_elementwise()) return;
    const auto idlest =
        std::min_element(work.begin(), work.begin() + std::min(worker.count, kMostWholeWorkers));
    *idlest +=
        double(p.copies) * groups_.optimizer(p).flops(p.rows_of_copy(), p.cols) + double(p.size());
    if (idlest - work.begin() != worker.index) return;
    optim::Update<T> update = whole_update(worker, use, scales);
    update.workspace = workspaces_.data<T>() + worker.index * workspace_size_;
    update.rows = p.rows_of_copy();
    const auto state = update.state;
    optim::Change& all = changes_.of(stage.index(), use.tensor).front();
    for (int64_t first = 0; first < p.size(); first += update.size()) {
      update.weights = use.tensor->data + first;
      for (int i = 0; i < groups_.optimizer(p).state_tensors(); ++i)
        update.state[i] = state[i] + first;
      update.set_gradient(use.tensor->grad + first,
                          sums_.holds(use.home) ? 1 : std::ldexp(1.0, use.tensor->exponent));
      const optim::Change one = groups_.optimizer(use.home).apply(update);
      all = {all.finite && one.finite, all.old_squares + one.old_squares,
             all.change_squares + one.change_squares, all.count + one.count,
             all.unchanged + one.unchanged};
    }
  });
}

template <class T>
void Updater<T>::gradients_done(const Visit<T>& at) {
  const Worker& worker = at.worker;
  const Stage& stage = at.stage;
  if (!model_.parameters().is_home_to_any(stage.index())) return;
  const Scales scales = scales_of(stage.index());
  bool any_whole = false;
  model::for_uses(model_.parameters(), stage, [&](const model::Use<T>& use) {
    if (!updates(use)) {
      for_own_slabs(use.tensor, [&](const Slab& slab) {
        changes_.of(stage.index(), use.tensor)[slab.number] = {};
      });
    } else if (use.parameter.key.role == model::Role::balancing_bias) {
      balance(worker, stage.index(), use);
    } else if (groups_.optimizer(use.parameter).is_elementwise()) {
      update_own_slabs(worker, stage.index(), use, scales);
    } else {
      gather_own_slabs(worker, stage.index(), use);
      any_whole = true;
    }
  });
  if (!any_whole) return;
  // Other workers make parts of these gradients, and read parts of these weights for the
  // statistics.
  worker.barrier();
  update_whole_parameters(worker, stage, scales);
}

// Looks for weights or state that have overflowed.
template <class T>
void Updater<T>::gradients_shared(const Visit<T>& at) {
  const Stage& stage = at.stage;
  const model::StageInfo& info = at.taps.info;
  for_sublayers_to_add_up(at.worker, stage.index(), info, [&](int sublayer) {
    bool finite = true;
    model::for_uses(model_.parameters(), stage, [&](const model::Use<T>& use) {
      if (use.parameter.key.sublayer != sublayer || !updates(use)) return;
      for (const optim::Change& change : changes_.of(stage.index(), use.tensor))
        finite &= change.finite;
    });
    const int64_t layer = info.first_layer + sublayer;
    for (int64_t known = failure_;
         !finite && known < layer && !failure_.compare_exchange_weak(known, layer);) {
    }
  });
}

template <class T>
std::optional<int64_t> Updater<T>::failure() const {
  return failure_ < -1 ? std::nullopt : std::optional<int64_t>(failure_);
}

template class Updater<float>;
template class Updater<double>;

}  // namespace depthscope::train
