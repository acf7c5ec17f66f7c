// The two ends of a model: from the batch to the first stream, and from the last to the loss.
#pragma once

#include "model/layers.hpp"

namespace depthscope::model {

template <class T>
autodiff::Tensor<T> embedding_of(StageBuilder<T>& builder);

// Adds the loss to the stage.
template <class T>
void build_head(StageBuilder<T>& builder, autodiff::Tensor<T> x);

}  // namespace depthscope::model
