// Initial weights: a function of the seed, the parameter's name and the element's index.
#pragma once

#include "model/parameter_table.hpp"

namespace depthscope::model {

// Writes `rows` of the parameter, whose first row is at `values`.
template <class T>
void draw_initial(const kernels::Kernels<T>& kernels, const ParameterTable& table, uint64_t seed,
                  const Home& home, autodiff::Range rows, T* values);

}  // namespace depthscope::model
