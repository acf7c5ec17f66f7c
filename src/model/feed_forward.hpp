// The network down(act(up(x))), or with a gated activation down(act(gate(x)) ⊙ up(x)), which the
// dense branch and the experts share.
#pragma once

#include "model/layers.hpp"

namespace depthscope::model {

struct FeedForward {
  Declared up, gate, down;
};

template <class T>
autodiff::Tensor<T> feed_forward(Layers<T>& layers, const FeedForward& network,
                                 autodiff::Tensor<T> x,
                                 const autodiff::Routing<T>* routing = nullptr) {
  const autodiff::Tensor<T> up = temporary(layers.project(network.up, x, routing));
  const autodiff::Tensor<T> hidden =
      layers.model().is_gated()
          ? autodiff::gated(layers.activation(),
                            temporary(layers.project(network.gate, x, routing)), up)
          : autodiff::activate(layers.activation(), up);
  return layers.last_projection(network.down, temporary(hidden), routing);
}

}  // namespace depthscope::model
