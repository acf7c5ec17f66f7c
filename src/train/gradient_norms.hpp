// The L2 norm of each parameter's gradient, and that of the whole gradient, which clipping needs.
#pragma once

#include <array>

#include "model/model.hpp"
#include "train/gradient_sums.hpp"

namespace depthscope::train {

template <class T>
class GradientNorms final : public Observer<T> {
 public:
  GradientNorms(const model::Model<T>& model, const GradientSums<T>& sums);
  static int64_t bytes(const model::Model<T>& model);

  // It comes after the GradientSums. The gradient of a streamed head exists only as the sums that
  // it asks the pass for.
  void begin_pass(model::Pass<T>& pass) override {
    pass.streamed_squares = streamed_squares_.data();
  }
  void gradients_done(const Visit<T>& at) override;
  void gradients_shared(const Visit<T>& at) override;

  // The worker that has added up a sublayer can ask for the norms of its parameters: that of this
  // use, and at a parameter's home that of the sum over all uses.
  double of_use(int64_t stage, autodiff::Tensor<T> parameter) const {
    return slabs_.of(stage, parameter).front().use_norm;
  }
  double of_all_uses(int64_t stage, autodiff::Tensor<T> parameter) const;
  // What those lack of a streamed head's; 0 if there is none.
  double of_streamed_head() const;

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
