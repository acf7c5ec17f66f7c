// The float32 pass against which the rounding errors of a 16-bit run are measured.
#pragma once

#include "train/model_pass.hpp"

namespace depthscope::train {

// It has a chain of its own, and keeps step with the run's pass, so that no sublayer's output or
// gradient has to be stored.
template <class T>
class Float32Reference {
 public:
  static bool is_needed(const RunOptions& options) {
    const stats::Selection& chosen = options.record.stats;
    return is_16_bit(options.precision) && (chosen.reads(stats::Reads::stream_beside_float32) ||
                                            chosen.reads(stats::Reads::gradient_beside_float32));
  }
  static autodiff::ChainShape shape_of(const model::Model<T>& model) {
    autodiff::ChainShape shape = model.shape();
    shape.formats = {};
    return shape;
  }

  Float32Reference(const model::Model<T>& model, const autodiff::ChainPlan& plan, int max_threads)
      : model_(model),
        chain_(shape_of(model), plan, max_threads),
        streamed_squares_(model.stages().streamed_squares()),
        max_threads_(max_threads) {
    followers_.reserve(max_threads);
  }

  void begin_pass(model::Pass<T> pass) {
    pass.streamed_squares = streamed_squares_.data();
    followers_.clear();
    for (int i = 0; i < max_threads_; ++i) followers_.emplace_back(model_, pass);
  }

  // Each call computes a stage, and returns its tensors. A request to stop is left to the run's own
  // chain, which meets it at its next barrier.
  const model::Taps<T>& forward(const autodiff::Worker<T>& worker, int64_t stage) {
    Follower& own = followers_[worker.index];
    chain_.forward_stage(worker, own, stage, true, own.walk);
    return own.taps();
  }
  const model::Taps<T>& backward(const autodiff::Worker<T>& worker, int64_t stage) {
    Follower& own = followers_[worker.index];
    chain_.backward_stage(worker, own, stage, false, own.walk);
    return own.taps();
  }

 private:
  // One worker's part in one pass.
  struct Follower : ModelPass<T> {
    using ModelPass<T>::ModelPass;
    const model::Taps<T>& taps() const { return this->taps_; }

    typename autodiff::Chain<T>::Walk walk{.differentiates_parameters = false};
  };

  const model::Model<T>& model_;
  autodiff::Chain<T> chain_;
  std::vector<double> streamed_squares_;  // which a streamed head writes, and nothing reads
  int max_threads_;
  std::vector<Follower> followers_;  // one a worker
};

}  // namespace depthscope::train
