// A checkpoint's weights and optimiser state. As in safetensors, they are flat arrays with an index
// by name: a dataset for each would take minutes at thousands of blocks. docs/run-file.md has the
// layout.
#pragma once

#include "store/reader.hpp"
#include "train/parameter_groups.hpp"

namespace depthscope::train {

// What saving or loading takes besides the arrays themselves.
int64_t tensor_index_bytes(const model::ParameterTable& table);

// `updates` are those that the optimisers have made.
template <class T>
void save_tensors(store::Writer& file, const model::ParameterTable& table,
                  const model::ParameterStore<T>& store, const ParameterGroups<T>& groups,
                  int64_t updates);

// Each parameter takes the weights that have its name, and their state if the optimiser is the
// same. Others stay as they are.
template <class T>
void load_tensors(const store::Reader& file, const model::ParameterTable& table,
                  const model::ParameterStore<T>& store, ParameterGroups<T>& groups,
                  int64_t updates);

}  // namespace depthscope::train
