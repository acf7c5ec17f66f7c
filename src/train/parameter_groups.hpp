// Which optimiser moves which parameter.
#pragma once

#include "model/parameter_store.hpp"
#include "optim/catalogue.hpp"

namespace depthscope::train {

template <class T>
class ParameterGroups {
 public:
  explicit ParameterGroups(const TrainOptions& options)
      : frozen_rest_(options.train == Trained::matrices),
        matrices_(optim::for_block_matrices(options.optimizer).create<T>(options.hyperparameters)),
        rest_(optim::for_other_parameters(options.optimizer).create<T>(options.hyperparameters)) {}

  bool moves(const model::Parameter& parameter) const {
    return parameter.is_block_matrix() || !frozen_rest_;
  }
  const optim::Optimizer<T>& optimizer(const model::Parameter& parameter) const {
    return parameter.is_block_matrix() ? *matrices_ : *rest_;
  }
  // Frozen parameters have state too, which is part of a checkpoint's layout.
  typename model::ParameterStore<T>::StateTensors state_tensors() const {
    return
        [this](const model::Parameter& parameter) { return optimizer(parameter).state_tensors(); };
  }

  void begin_update(int64_t number) {
    matrices_->begin_update(number);
    rest_->begin_update(number);
  }

 private:
  bool frozen_rest_;
  std::unique_ptr<optim::Optimizer<T>> matrices_, rest_;
};

}  // namespace depthscope::train
