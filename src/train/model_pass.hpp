// A pass over the model that records nothing. The others build on it.
#pragma once

#include "autodiff/chain.hpp"
#include "model/model.hpp"

namespace depthscope::train {

template <class T>
class ModelPass : public autodiff::StageVisitor<T> {
 public:
  using Worker = autodiff::Worker<T>;
  using Stage = autodiff::Stage<T>;

  ModelPass(const model::Model<T>& model, const model::Pass<T>& pass)
      : model_(model), pass_(pass) {}

  void build(const Worker& /*worker*/, Stage& stage) override {
    model_.build(stage, pass_, taps_);
    has_built_ = true;
  }
  bool rebind(Stage& stage, int64_t index) override {
    return has_built_ && model_.rebind(stage, index, pass_, taps_);
  }
  void fill_parameters(const Worker& worker, const Stage& stage) override {
    pass_.parameters->initialise(worker, stage, *pass_.batch);
  }

  void look_ahead(const Worker& worker, const Stage& stage,
                  autodiff::Direction direction) override {
    const int64_t next = stage.index() + (direction == autodiff::Direction::forward ? 1 : -1);
    if (next >= 0 && next < model_.shape().stages) pass_.parameters->prefetch_values(worker, next);
  }

 protected:
  const model::Model<T>& model_;
  model::Pass<T> pass_;
  model::Taps<T> taps_;  // of the stage that was built last

 private:
  bool has_built_ = false;
};

}  // namespace depthscope::train
