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
      : chain_(shape_of(model), plan, max_threads),
        streamed_squares_(model.stages().streamed_squares()) {}

  // One worker's part in one step. Each call computes a stage, and returns its tensors.
  class Follower : public ModelPass<T> {
   public:
    Follower(Float32Reference& reference, const model::Model<T>& model, const model::Pass<T>& pass)
        : ModelPass<T>(model, pass), chain_(reference.chain_) {
      this->pass_.streamed_squares = reference.streamed_squares_.data();
    }

    // A request to stop is left to the run's own chain, which meets it at its next barrier.
    const model::Taps<T>& forward(const autodiff::Worker<T>& worker, int64_t stage) {
      chain_.forward_stage(worker, *this, stage, true, walk_);
      return this->taps_;
    }
    const model::Taps<T>& backward(const autodiff::Worker<T>& worker, int64_t stage) {
      chain_.backward_stage(worker, *this, stage, false, walk_);
      return this->taps_;
    }

   private:
    autodiff::Chain<T>& chain_;
    typename autodiff::Chain<T>::Walk walk_{.differentiates_parameters = false};
  };

 private:
  autodiff::Chain<T> chain_;
  std::vector<double> streamed_squares_;  // which a streamed head writes, and nothing reads
};

}  // namespace depthscope::train
