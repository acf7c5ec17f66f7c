// Under --accumulate: carries the gradient of each use of a parameter from one micro-batch to the
// next. After the last one the tape holds the whole batch's, as if there had been one pass.
#pragma once

#include "model/model.hpp"
#include "train/sharing.hpp"

namespace depthscope::train {

template <class T>
class AccumulatedGradients {
 public:
  explicit AccumulatedGradients(const model::Model<T>& model);
  static int64_t bytes(const model::Model<T>& model);

  void begin_pass(const data::Batch& batch);
  // Takes the worker's slabs, once the stage's derivatives have run.
  void add(const autodiff::Worker<T>& worker, const autodiff::Stage<T>& stage);

 private:
  struct Start {
    int64_t value = 0, use = 0;
  };
  static std::vector<Start> starts_of(const model::Model<T>& model);

  const model::ParameterTable& table_;
  std::vector<Start> starts_;  // of each stage, and then the end
  autodiff::Arena values_;
  // Of each use. One worker writes one set while the others may still read the other.
  std::array<std::vector<int>, kSets> exponents_;
  int64_t held_ = 0;  // micro-batches in values_, before this one
  bool has_targets_ = false, is_last_ = false;
};

}  // namespace depthscope::train
