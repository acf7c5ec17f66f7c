// How anything takes part in a pass over the model: statistics, saved activations, the gradient's
// sums and the update. An Evaluator calls its observers in their order.
#pragma once

#include "model/pass.hpp"

namespace depthscope::train {

// One worker at one stage.
template <class T>
struct Visit {
  const autodiff::Worker<T>& worker;
  const autodiff::Stage<T>& stage;
  const model::Taps<T>& taps;
};

// All workers share one observer. The `done` and `shared` calls keep the rules of those in
// autodiff::StageVisitor.
template <class T>
class Observer {
 public:
  virtual ~Observer() = default;

  // Before the workers start on each micro-batch. It may ask for more taps.
  virtual void begin_pass(model::Pass<T>& /*pass*/) {}

  virtual void forward_done(const Visit<T>& /*visit*/) {}
  virtual void forward_shared(const Visit<T>& /*visit*/) {}
  // Whether a backward pass would be in vain, given the objective so far.
  virtual bool has_seen_failure(double /*objective*/) const { return false; }

  // The streams have the gradients of this micro-batch.
  virtual void backward_done(const Visit<T>& /*visit*/) {}
  virtual void backward_shared(const Visit<T>& /*visit*/) {}

  // The parameters have those of the whole batch, so these come with the last micro-batch alone.
  virtual void before_gradients(const Visit<T>& /*visit*/) {}
  virtual void gradients_done(const Visit<T>& /*visit*/) {}
  virtual void gradients_shared(const Visit<T>& /*visit*/) {}
  // A change cannot be taken back, so a backward pass that makes one is never stopped.
  virtual bool changes_weights() const { return false; }
};

}  // namespace depthscope::train
