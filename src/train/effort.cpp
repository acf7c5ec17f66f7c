#include "train/effort.hpp"

#include <chrono>
#include <set>

#include "data/task.hpp"
#include "scheme/catalogue.hpp"
#include "stats/verdict.hpp"
#include "train/critical_rate.hpp"
#include "train/float32_reference.hpp"
#include "train/history.hpp"
#include "train/parameter_groups.hpp"
#include "train/run.hpp"

namespace depthscope::train {
namespace {

// Efforts: for each weight that is read from memory, drawn or updated; for each byte that is kept
// for the backward pass, or that the system provides; for starting a step; and for a run and its
// file.
constexpr double kRead = 20, kDraw = 170, kUpdate = 150, kKeptByte = 8, kFreshByte = 60;
constexpr double kStep = 1e7, kRun = 3e9;
constexpr double kMarkovToken = 3e5;  // of the vocabulary, for the task's loss levels

// Of the statistics that are computed at recorded steps alone.
double recording_effort(const RunOptions& options, const model::StageMap& stages) {
  const stats::Sizes sizes{stages.shape().rows.count(), stages.shape().width,
                           options.model.experts};
  // What is recorded for the diagnosis alone takes too few steps to count.
  const stats::Selection& chosen = options.record.stats;
  std::set<const stats::Definition*> seen;
  double effort = 0;
  for (const stats::Entry& entry : stats::catalogue()) {
    const stats::Definition& definition = *entry.definition;
    const bool is_by_layer = definition.axes >= stats::Axes::step_layer;
    if (chosen.has(entry) && definition.tier != stats::Tier::basic && is_by_layer &&
        seen.insert(&definition).second) {
      effort += definition.effort(sizes) * double(stages.layers());
    }
  }
  return effort;
}

}  // namespace

template <class T>
double update_flops(const RunOptions& options, const model::Model<T>& model) {
  if (options.training.steps == 0) return 0;
  const ParameterGroups<T> groups(options.training);
  double flops = 0;
  model.parameters().for_homes([&](const model::Home& home) {
    const model::Parameter& p = *home.parameter;
    flops += double(p.copies) * groups.optimizer(p).flops(p.rows_of_copy(), p.cols);
  });
  return flops;
}

template <class T>
int measuring_passes(const RunOptions& options) {
  const stats::Selection chosen = options.recorded_statistics();
  const bool validates =
      chosen.reads(stats::Reads::validation_loss) || chosen.reads(stats::Reads::validation_output);
  return (validates ? 1 : 0) + (Float32Reference<T>::is_needed(options) ? 4 : 0) +
         (chosen.reads(stats::Reads::critical_rate) ? kCriticalRatePasses : 0);
}

template <class T>
double effort_of(const RunOptions& options, const model::Model<T>& model, const MemoryPlan& plan) {
  const autodiff::ChainPlan& chain = plan.chain;
  const int64_t stages = model.shape().stages;
  double computing = 0, recomputing = 0;
  for (int64_t stage = 0; stage < stages; ++stage) {
    const autodiff::StageCost& cost = model.cost(stage);
    computing += cost.effort;
    if (stage + 1 == stages) break;
    recomputing += stage < chain.first_kept ? cost.effort
                   : chain.products_only    ? std::max(cost.effort - cost.products.flops, 0.0)
                                            : 0;
  }
  const bool streamed = model::source_for(options) == model::Source::streamed;
  const double reading = (streamed ? kDraw : kRead) * model.values_read();
  const double forward = computing + reading;
  const double step = (chain.stride > 1 ? 2 : 1) * forward + reading + recomputing + 2 * computing +
                      kKeptByte * double(chain.kept) + kStep;

  const bool skips_blocks = options.recorded_statistics().reads(stats::Reads::skipped_block);
  // Leaving a block out takes, on average, half a forward pass.
  const double passes = measuring_passes<T>(options) + (skips_blocks ? double(stages) / 2 : 0);
  const double recording = passes * forward + recording_effort(options, model.stages());

  const int64_t steps = options.training.steps;
  const double update =
      kUpdate * double(model.parameters().values()) + update_flops(options, model);
  const double of_micro_batch =
      double(steps + 1) * step + double(History::recorded_count(options)) * recording +
      (steps >= stats::kStepsToJudge ? double(data::eval_batches(options)) * forward : 0);
  const double total = double(options.data.accumulate) * of_micro_batch + double(steps) * update +
                       (streamed ? 0 : kDraw * double(model.parameters().values()));
  const double precision = is_16_bit(model.shape().formats.products) ? 1.2 : double(sizeof(T)) / 4;
  return precision * total + kFreshByte * double(plan.bytes) + kRun +
         (options.data.task == TaskName::markov ? kMarkovToken * double(options.data.vocab) : 0);
}

template double update_flops(const RunOptions&, const model::Model<float>&);
template double update_flops(const RunOptions&, const model::Model<double>&);
template int measuring_passes<float>(const RunOptions&);
template int measuring_passes<double>(const RunOptions&);
template double effort_of(const RunOptions&, const model::Model<float>&, const MemoryPlan&);
template double effort_of(const RunOptions&, const model::Model<double>&, const MemoryPlan&);

double effort_per_second(const std::string& isa) {
  constexpr int64_t kBudget = 8 << 20, kSteps = 8;
  RunOptions options;
  options.model = {.scheme = scheme::builtin("deepnorm"), .depth = 4, .width = 64, .ffn = 128};
  options.record.stats = stats::Selection::basic();
  options.training.steps = 2 * kSteps;
  const double longer = estimate(options, kBudget, 1).effort;
  options.training.steps = kSteps;
  const double per_step = (longer - estimate(options, kBudget, 1).effort) / kSteps;

  const std::unique_ptr<Run> run = Run::create(options, {isa, kBudget, 1});
  const std::atomic<bool> stop = false;
  run->advance(1, stop);  // which draws the weights
  const auto start = std::chrono::steady_clock::now();
  while (!run->finished()) run->advance(1, stop);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  constexpr double kBeyondTheCache =
      0.8;  // the pace of most runs, which do not fit it as this one does
  return kBeyondTheCache * kSteps * per_step / taken.count();
}

}  // namespace depthscope::train
