// The arrays of a run file.
#pragma once

#include "data/task.hpp"
#include "model/parameter_store.hpp"
#include "store/writer.hpp"
#include "train/history.hpp"

namespace depthscope::train {

// Axes, coordinates, the scheme's constants and the statistics of the finished steps.
void write_statistics(store::Writer& file, const model::ParameterTable& table,
                      const History& history);

// The group `replay`. Initial weights and batches are made again, not kept.
void write_replay_batches(store::Writer& file, const RunOptions& options, const data::Task& task,
                          int64_t steps);
// A shared parameter is written once, under the name of its first use. With a null `store`, the
// values are the initial ones.
template <class T>
void write_replay_weights(store::Writer& file, const std::string& group, const RunOptions& options,
                          const model::ParameterTable& table, const kernels::Kernels<T>& kernels,
                          const model::ParameterStore<T>* store);

}  // namespace depthscope::train
