// Initial weights: a function of the seed, the parameter's name and the element's index.
#pragma once

#include "model/parameter_table.hpp"

namespace depthscope::model {

// Part of a parameter, and where it goes: its first element to `values`.
template <class T>
struct Window {
  autodiff::Range rows, cols;
  T* values;
  int64_t stride;
};

template <class T>
void draw_initial(const kernels::Kernels<T>& kernels, const ParameterTable& table, uint64_t seed,
                  const Home& home, const Window<T>& window);

// The standard deviation with which a matrix is drawn.
double initial_std(const ParameterTable& table, const Home& home);

// Writes `rows` of the parameter, whose first row is at `values`.
template <class T>
void draw_initial(const kernels::Kernels<T>& kernels, const ParameterTable& table, uint64_t seed,
                  const Home& home, autodiff::Range rows, T* values) {
  const int64_t cols = home.parameter->cols;
  draw_initial(kernels, table, seed, home,
               Window<T>{rows, {0, cols}, values + rows.begin * cols, cols});
}

}  // namespace depthscope::model
