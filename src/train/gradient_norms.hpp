// The L2 norm of each parameter's gradient, and that of the whole gradient, which clipping needs.
#pragma once

#include <array>

#include "model/model.hpp"
#include "train/gradient_sums.hpp"

namespace depthscope::train {

template <class T>
class GradientNorms {
 public:
  GradientNorms(const model::Model<T>& model, const GradientSums<T>& sums);
  static int64_t bytes(const model::Model<T>& model);

  // After the stage's gradients have been added to the sums.
  void measure_own_slabs(const autodiff::Worker<T>& worker, const autodiff::Stage<T>& stage);

  // Needs a barrier after measure_own_slabs(). The worker that adds up a sublayer can then ask for
  // the norm of each of its uses.
  void add_up(const autodiff::Worker<T>& worker, const autodiff::Stage<T>& stage);
  double of_use(int64_t stage, autodiff::Tensor<T> parameter) const {
    return slabs_.of(stage, parameter).front().use_norm;
  }

  // For model::Pass. The gradient of a streamed head exists only as these sums.
  double* streamed_squares() { return streamed_squares_.data(); }

  // After the backward pass. A shared parameter counts once, with the sum of its uses' gradients.
  // In a proxy this estimates the real model's norm, so that --clip means what it does there.
  double total() const;

 private:
  struct SlabNorms {
    double use_squares;  // of this use's gradient as stored, without its exponent
    double use_norm;     // in the first slab, once added up: the true norm over all slabs
    double sum_norm;     // the true norm of a shared parameter's whole gradient, at its home
  };

  const model::Model<T>& model_;
  const GradientSums<T>& sums_;
  SlabResults<SlabNorms> slabs_;
  // Over the parameters that are at home in each sublayer, and then in each stack's embedding and
  // end.
  std::vector<double> parts_;
  std::vector<double> streamed_squares_;
};

}  // namespace depthscope::train
