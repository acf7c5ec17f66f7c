// The arrays of a run file.
#pragma once

#include <algorithm>

#include "model/network.hpp"
#include "stats/history.hpp"
#include "store/writer.hpp"
#include "train/task.hpp"

namespace depthscope::train {

// Axes, coordinates, the scheme's constants and the statistics of the finished rows.
void write_statistics(store::Writer& file, const model::Blueprint& blueprint,
                      const stats::History& history);

// A bound on the elements of any one parameter.
inline int64_t largest_parameter(const RunOptions& options) {
  return options.model.width *
         std::max({options.model.width, options.model.ffn, options.data.vocab});
}

// The group `replay`. Initial weights and batches are made again, not kept.
void write_replay_batches(store::Writer& file, const RunOptions& options, const Task& task,
                          int64_t rows);
// `weights` null stands for the initial ones.
template <class T>
void write_replay_weights(store::Writer& file, const std::string& group,
                          const model::Network<T>& network, const kernels::Kernels<T>& kernels,
                          const T* weights);

}  // namespace depthscope::train
