// What a run will take, known before it starts.
#include "train/memory_plan.hpp"

#include <fmt/format.h>

#include <limits>

#include "data/task.hpp"
#include "stats/verdict.hpp"
#include "train/activation_saver.hpp"
#include "train/critical_rate_probe.hpp"
#include "train/effort.hpp"
#include "train/expert_loads.hpp"
#include "train/float32_reference.hpp"
#include "train/named_tensors.hpp"
#include "train/recorder.hpp"
#include "train/run.hpp"
#include "train/run_file.hpp"
#include "train/updater.hpp"
#include "train/vitals_log.hpp"

namespace depthscope::train {
namespace {

// Keeping a byte, which goes out to memory and comes back, pays above this many FLOPs spared:
// blocks of width 64 are just above, and gain a fifth of their time.
// Its page also has to come from the system first, which a run pays once over all its passes.
constexpr double kFlopsPerKeptByte = 16, kFlopsPerFreshByte = 184;

// What writing the run file needs at once: labels, and one array of a replay.
int64_t writing_bytes(const RunOptions& options, const model::ParameterTable& table,
                      int64_t element) {
  const bool names_tensors = options.training.steps > 0 ||
                             options.record.stats.has("parameter_grad_norm") ||
                             options.record.stats.has("parameter_update_ratio");
  const int64_t bytes = 64 * table.stages().layers() + 8 * options.training.steps +
                        (names_tensors ? tensor_index_bytes(table) : 0);
  if (!options.record.replay) return bytes;

  return bytes + (options.model.is_pretrained ? 0 : 2 * table.largest_size() * element) +
         4 * (options.training.steps + 1) * options.data.batch * options.data.seq *
             options.values_per_token();
}

template <class T>
int64_t fixed_bytes(const RunOptions& options, const model::Model<T>& model, int threads) {
  const ParameterGroups<T> groups(options.training);
  return model::ParameterStore<T>::bytes(model.parameters(), model::source_for(options),
                                         groups.state_tensors()) +
         GradientSums<T>::bytes(model.parameters(), Updater<T>::waits_for_norm(options)) +
         GradientNorms<T>::bytes(model) + Updater<T>::bytes(model, groups, threads) +
         History::bytes(options, model.parameters()) +
         VitalsLog::bytes(options, model.parameters()) +
         Recorder<T>::bytes(options, model, threads) +
         Evaluator<T>::bytes(options, model, threads) + model.bytes() + data::task_bytes(options) +
         3 * MicroBatches::bytes(options) +
         (CriticalRateProbe<T>::is_needed(options)
              ? CriticalRateProbe<T>::bytes(model, groups, threads)
              : 0) +
         ActivationSaver<T>::bytes(options, model.stages()) +
         ExpertLoads<T>::bytes(model.stages()) +
         writing_bytes(options, model.parameters(), sizeof(T));
}

template <class T>
autodiff::ChainPlan chain_plan_of(const model::Model<T>& model,
                                  const autodiff::ChainBudget& budget) {
  return autodiff::plan_chain(
      model.shape(), sizeof(T), [&](int64_t stage) { return model.cost(stage); }, budget);
}

std::string strategy_of(const autodiff::ChainPlan& chain, int64_t stages, bool streamed) {
  std::string text = chain.first_kept == 0 ? "keep" : "recompute";
  if ((chain.first_kept > 0 || chain.products_only) && chain.first_kept < stages)
    text = fmt::format("keep {}%", 100 * (stages - chain.first_kept) / stages);
  if (chain.products_only && chain.first_kept < stages) text += " of products";
  if (chain.stride > 1) text += fmt::format(", 1 input in {}", chain.stride);
  return streamed ? text + ", streamed" : text;
}

template <class T>
Estimate estimate_in(const RunOptions& options, int64_t budget_bytes, int threads) {
  const model::Model<T> model(options);
  const MemoryPlan plan = plan_memory(options, model, budget_bytes, threads);
  const autodiff::ChainShape& shape = model.shape();
  Estimate estimate{.parameters = model.parameters().values(),
                    .flops_per_step = 3 * model.forward_flops() * double(options.data.accumulate),
                    .least_bytes = plan_memory(options, model, 0, threads).bytes,
                    .bytes = plan.bytes,
                    .strategy = strategy_of(plan.chain, shape.stages,
                                            model::source_for(options) == model::Source::streamed)};

  // Besides the products, a pass pays for each element of the stream, each parameter and each
  // stage.
  const double elements =
      double(model.stages().layers()) * double(shape.rows.count() * shape.width_of(0));
  const double pass = model.forward_flops() + 100 * elements + 30 * model.values_read() +
                      2e5 * double(shape.stages);
  const int64_t steps = options.training.steps;
  const int64_t passes = 4 * (steps + 1) +
                         measuring_passes<T>(options) * History::recorded_count(options) +
                         (steps >= stats::kStepsToJudge ? data::eval_batches(options) : 0);
  // Leaving a block out takes, on average, half a forward pass.
  const double skipping = options.recorded_statistics().reads(stats::Reads::skipped_block)
                              ? double(History::recorded_count(options)) * double(shape.stages) / 2
                              : 0;
  estimate.work = (pass * double(options.data.accumulate) * (double(passes) + skipping) +
                   update_flops(options, model) * double(steps)) *
                  double(sizeof(T)) / 4;
  estimate.activation_bytes = ActivationSaver<T>::disk_bytes(options, model.stages());
  estimate.effort = effort_of(options, model, plan);

  // A thread needs a chunk of rows, or a panel of a wide product, and enough work between barriers.
  const double shares = double(shape.rows.chunks()) * std::max(1.0, double(shape.width) / 128);
  estimate.useful_threads = static_cast<int>(
      std::clamp(std::min(shares, pass / double(shape.stages) / 1e6), 1.0, 1024.0));
  return estimate;
}

}  // namespace

template <class T>
MemoryPlan plan_memory(const RunOptions& options, const model::Model<T>& model,
                       int64_t budget_bytes, int threads) {
  const int64_t fixed = fixed_bytes(options, model, threads);
  const auto passes = double(options.training.steps + 1) * double(options.data.accumulate);
  const double keep_above = kFlopsPerKeptByte + kFlopsPerFreshByte / passes;
  const autodiff::ChainBudget budget{budget_bytes - fixed, keep_above};
  if (!Float32Reference<T>::is_needed(options)) {
    const autodiff::ChainPlan chain = chain_plan_of(model, budget);
    return {chain, fixed + chain.bytes};
  }
  // The reference runs at recorded steps only, so it keeps no activations, and gets what is left.
  RunOptions in_float32 = options;
  in_float32.precision = Precision::float32;
  const model::Model<T> exact(in_float32);
  const int64_t squares = model.stages().streamed_squares() * sizeof(double),
                room = budget.bytes - squares;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const autodiff::ChainPlan chain =
      chain_plan_of(model, {room - chain_plan_of(exact, {0, kNever}).bytes, keep_above});
  const autodiff::ChainPlan reference = chain_plan_of(exact, {room - chain.bytes, kNever});
  return {chain, fixed + squares + chain.bytes + reference.bytes, reference};
}

template MemoryPlan plan_memory(const RunOptions&, const model::Model<float>&, int64_t, int);
template MemoryPlan plan_memory(const RunOptions&, const model::Model<double>&, int64_t, int);

Estimate estimate(const RunOptions& options, int64_t budget_bytes, int threads) {
  return options.precision != Precision::float64
             ? estimate_in<float>(options, budget_bytes, threads)
             : estimate_in<double>(options, budget_bytes, threads);
}

int64_t bytes_of_distinct_blocks(const RunOptions& options) {
  const model::StageMap stages(architecture_of(options),
                               {options.data.micro_batch(), options.data.seq});
  const autodiff::ChainShape& shape = stages.shape();
  constexpr int64_t kListBytes = 8 * sizeof(model::Parameter);  // of a small block
  const int64_t lists = stages.scheme().shapes_vary_by_block() ? shape.stages : 0;
  // Each row of `earlier` is kept for every token, with its gradient.
  const double bank = 2.0 * double(shape.bank_slots) * double(shape.rows.count() * shape.width);
  return lists * kListBytes + int64_t(std::min(bank * sizeof(float), 0x1p60));
}

}  // namespace depthscope::train
