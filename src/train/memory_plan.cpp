// What a run will take, known before it starts.
#include "train/memory_plan.hpp"

#include <fmt/format.h>

#include "stats/recorder.hpp"
#include "train/outcome.hpp"
#include "train/record.hpp"
#include "train/run.hpp"
#include "train/task.hpp"
#include "train/updater.hpp"

namespace depthscope::train {
namespace {

// Keeping a byte, which goes out to memory and comes back, pays above this many FLOPs spared:
// blocks of width 64 are just above, and gain a fifth of their time.
// Its page also has to come from the system first, which a run pays once over all its passes.
constexpr double kFlopsPerKeptByte = 16, kFlopsPerFreshByte = 184;

// What writing the run file needs at once: the labels of the layers, or one array of a replay.
template <class T>
int64_t writing_bytes(const model::Network<T>& network) {
  const RunOptions& options = network.blueprint().options();
  int64_t bytes = 64 * network.blueprint().layers() + 8 * options.training.steps;
  if (!options.record.replay) return bytes;
  const int64_t row = options.data.task == TaskName::regression ? options.model.width : 1;
  return bytes + 2 * largest_parameter(options) * sizeof(T) +
         4 * (options.training.steps + 1) * network.shape().rows.count() * row;
}

template <class T>
int64_t fixed_bytes(const model::Network<T>& network, int threads) {
  const RunOptions& options = network.blueprint().options();
  const int64_t tokens = network.shape().rows.count(), stream = tokens * options.model.width;
  const int64_t batch = 4 * (options.data.task == TaskName::regression ? 2 * stream : 3 * tokens);
  return (streams_weights(options) ? 0 : network.elements() * sizeof(T)) +
         Updater<T>::bytes(network) + stats::History::bytes(network.blueprint()) +
         stats::Recorder<T>::bytes(network, threads) +
         (options.record.stats.model_update ? stream * sizeof(T) : 0) +
         autodiff::Team<T>::bytes(threads) + network.bytes() + task_bytes(options) + 3 * batch +
         writing_bytes(network);
}

std::string strategy_of(const autodiff::ChainPlan& chain, int64_t stages, bool streamed) {
  std::string text = chain.first_kept == 0 ? "keep" : "recompute";
  if (chain.first_kept > 0 && chain.first_kept < stages)
    text = fmt::format("keep {}%", 100 * (stages - chain.first_kept) / stages);
  if (chain.stride > 1) text += fmt::format(", 1 input in {}", chain.stride);
  return streamed ? text + ", streamed" : text;
}

template <class T>
Estimate estimate_in(const RunOptions& options, int64_t budget_bytes, int threads) {
  const model::Network<T> network(options);
  const MemoryPlan plan = plan_memory(network, budget_bytes, threads);
  const autodiff::ChainShape& shape = network.shape();
  Estimate estimate{.parameters = network.parameters(),
                    .flops_per_step = 3 * network.forward_flops(),
                    .least_bytes = plan_memory(network, 0, threads).bytes,
                    .bytes = plan.bytes,
                    .strategy = strategy_of(plan.chain, shape.stages, streams_weights(options))};

  // Besides the products, a pass pays for each element of the stream, each parameter and each
  // stage.
  const double elements =
      double(network.blueprint().layers()) * double(shape.rows.count() * shape.width);
  const double pass = network.forward_flops() + 100 * elements + 30 * double(network.parameters()) +
                      2e5 * double(shape.stages);
  const int64_t steps = options.training.steps;
  const int64_t passes = 4 * (steps + 1) +
                         (uses_probe_batch(options) ? stats::History::recorded_rows(options) : 0) +
                         (steps >= kStepsToJudge ? kEvalBatches : 0);
  estimate.work = pass * double(passes) * double(sizeof(T)) / 4;

  // A thread needs a chunk of rows, or a panel of a wide product, and enough work between barriers.
  const double shares = double(shape.rows.chunks()) * std::max(1.0, double(shape.width) / 128);
  estimate.useful_threads = static_cast<int>(
      std::clamp(std::min(shares, pass / double(shape.stages) / 1e6), 1.0, 1024.0));
  return estimate;
}

}  // namespace

template <class T>
MemoryPlan plan_memory(const model::Network<T>& network, int64_t budget_bytes, int threads) {
  const int64_t fixed = fixed_bytes(network, threads);
  const auto passes = double(network.blueprint().options().training.steps + 1);
  const double keep_above = kFlopsPerKeptByte + kFlopsPerFreshByte / passes;
  const autodiff::ChainPlan chain = autodiff::plan_chain(
      network.shape(), sizeof(T), [&](int64_t stage) { return network.layout(stage).cost; },
      {budget_bytes - fixed, keep_above});
  return {chain, fixed + chain.bytes};
}

template MemoryPlan plan_memory(const model::Network<float>&, int64_t, int);
template MemoryPlan plan_memory(const model::Network<double>&, int64_t, int);

Estimate estimate(const RunOptions& options, int64_t budget_bytes, int threads) {
  return options.precision == Precision::float32
             ? estimate_in<float>(options, budget_bytes, threads)
             : estimate_in<double>(options, budget_bytes, threads);
}

}  // namespace depthscope::train
