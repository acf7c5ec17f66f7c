// A pretrained model's weights, read from its files into the layout of the parameters.
#pragma once

#include "hub/pretrained.hpp"
#include "model/initial.hpp"

namespace depthscope::model {

// Throws an InputError unless the parameters and the stored tensors match one another.
void check_released_weights(const ParameterTable& table);

// Of the workers that call this with the same window, each does a part. With `alone`, the one that
// calls does it all.
template <class T>
void read_released(const autodiff::Worker<T>& worker, const ParameterTable& table, const Home& home,
                   const Window<T>& window, bool alone = false);

}  // namespace depthscope::model
