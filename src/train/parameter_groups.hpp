// Which optimiser moves which parameter, and how many updates it has made of it.
#pragma once

#include <map>

#include "model/parameter_store.hpp"
#include "optim/catalogue.hpp"

namespace depthscope::train {

inline const optim::Definition& optimizer_of(const std::string& option,
                                             const model::Parameter& parameter) {
  return parameter.is_block_matrix() ? optim::for_block_matrices(option)
                                     : optim::for_other_parameters(option);
}

template <class T>
class ParameterGroups {
 public:
  explicit ParameterGroups(const TrainOptions& options)
      : options_(options), from_the_start_(options) {}

  const std::string& option() const { return options_.optimizer; }
  bool moves(const model::Parameter& parameter) const {
    return parameter.is_block_matrix() || parameter.key.role == model::Role::balancing_bias ||
           options_.train == Trained::all;
  }
  // For questions about its kind.
  const optim::Optimizer<T>& optimizer(const model::Parameter& parameter) const {
    return from_the_start_.of(parameter);
  }
  // For an update.
  const optim::Optimizer<T>& optimizer(const model::Home& home) const {
    const int64_t missed = missed_updates(home);
    return (missed == 0 ? from_the_start_ : late_.at(missed)).of(*home.parameter);
  }
  // Frozen parameters have state too, which is part of a checkpoint's layout.
  typename model::ParameterStore<T>::StateTensors state_tensors() const {
    return
        [this](const model::Parameter& parameter) { return optimizer(parameter).state_tensors(); };
  }

  // In a branch, a parameter's state may begin later than the run. Adam corrects its bias from
  // there.
  void set_missed_updates(const model::Home& home, int64_t missed) {
    if (missed == 0) return;
    missed_[{home.stage, home.parameter->position}] = missed;
    late_.try_emplace(missed, options_);
  }
  int64_t missed_updates(const model::Home& home) const {
    const auto found = missed_.find({home.stage, home.parameter->position});
    return found == missed_.end() ? 0 : found->second;
  }

  void begin_update(int64_t number) {
    from_the_start_.begin_update(number);
    for (auto& [missed, optimizers] : late_) optimizers.begin_update(number - missed);
  }

 private:
  struct Optimizers {
    explicit Optimizers(const TrainOptions& options)
        : matrices(optim::for_block_matrices(options.optimizer).create<T>(options.hyperparameters)),
          rest(optim::for_other_parameters(options.optimizer).create<T>(options.hyperparameters)) {}

    const optim::Optimizer<T>& of(const model::Parameter& parameter) const {
      return parameter.is_block_matrix() ? *matrices : *rest;
    }
    void begin_update(int64_t number) {
      matrices->begin_update(number);
      rest->begin_update(number);
    }

    std::unique_ptr<optim::Optimizer<T>> matrices, rest;
  };

  const TrainOptions& options_;
  Optimizers from_the_start_;
  std::map<int64_t, Optimizers> late_;                 // by the updates that they missed
  std::map<std::pair<int64_t, int>, int64_t> missed_;  // by stage and position
};

}  // namespace depthscope::train
