// One run: options in, results out.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "options/run_options.hpp"
#include "stats/milestones.hpp"
#include "store/reader.hpp"
#include "store/writer.hpp"

namespace depthscope::train {

// Bytes are the run's own peak, without the process around it, for at most `threads` threads.
struct Estimate {
  int64_t parameters = 0;
  double flops_per_step = 0;    // matrix products, forward and backward, nothing recomputed
  double work = 0;              // the whole run in FLOP-equivalents; the same on every host
  int64_t least_bytes = 0;      // below this the run cannot start
  int64_t bytes = 0;            // what it takes within the budget; least_bytes if it cannot fit
  int useful_threads = 1;       // more would not make it faster
  std::string strategy;         // "keep", "recompute", "recompute, every 12th input, streamed", …
  double effort = 0;            // finer than `work`, and under this budget: see effort.hpp
  double activation_bytes = 0;  // on disk
};

// A lower bound on least_bytes if the scheme reads `earlier` or has shapes that change with the
// block, and otherwise 0. It builds no model.
int64_t bytes_of_distinct_blocks(const RunOptions& options);

// Takes a few KiB for each block that is unlike the others. Throws an InputError if a constant is
// not finite at this depth.
Estimate estimate(const RunOptions& options, int64_t budget_bytes, int threads);

// The effort that one thread of this machine does in a second. It times a few steps of a small run.
double effort_per_second(const std::string& isa);

struct Resources {
  std::string isa;  // one of kernels::isa_names()
  int64_t budget_bytes = 0;
  int max_threads = 1;
  std::filesystem::path activation_folder = {};  // for --save-activations; none saves none
  stats::StepRange dense_steps = {};             // are recorded too; at most stats::kDenseSteps
};

// The instruction set that a run uses and records, where `chosen` is one, or empty for the best.
std::string isa_of(const RunOptions& options, const std::string& chosen);

// Names a parameter of the parent that the branch lacks, or has in another shape; else it is empty.
std::string why_weights_do_not_fit(const RunOptions& parent, const RunOptions& branch);

// How a run has gone so far, with a value for each step that is done.
struct Course {
  std::vector<double> loss;
  std::vector<stats::Vitals> vitals;
  double baseline_loss, one_token_loss;
};

class Run {
 public:
  static std::unique_ptr<Run> create(const RunOptions& options, const Resources& resources);
  virtual ~Run() = default;

  virtual int64_t steps_done() const = 0;  // of steps + 1
  virtual bool finished() const = 0;       // all steps done, or stopped by a non-finite value
  virtual bool failed() const = 0;  // stopped by a non-finite value: there is no state to keep
  // Of the step in progress, from 0 to 1; may be read from any thread.
  virtual double step_progress() const = 0;

  // Computes the next step, or a part of the last one, on an OpenMP team of its own; `threads` may
  // differ from call to call.
  // Once `stop` is set it returns early, with the step undone, unless its update has begun.
  // DataLost also leaves the step undone, and the state fit to be saved.
  virtual void advance(int threads, const std::atomic<bool>& stop) = 0;

  // Axes, datasets and replay group of the steps done, and the attributes that the run measures:
  // isa, threads, parameters, flops_per_step, seconds_per_step, the task's levels, final_loss,
  // eval_loss, verdict, sees_future, observed, failure_*. The caller adds options, label and
  // status.
  virtual void write_results(store::Writer& file) const = 0;
  virtual std::string verdict() const = 0;
  virtual double final_loss() const = 0;
  virtual Course course() const = 0;

  // Weights, optimiser state and statistics, as arrays under "state/" and attributes "state_*".
  // A run loads them before its first step, if its `steps` are at least the attribute
  // state_updates. With other options it takes what fits, by name, and starts the rest afresh.
  virtual void save_state(store::Writer& file) const = 0;
  virtual void load_state(const store::Reader& file) = 0;
  // Takes the statistics of the steps to come from this run's complete file. Only write_results()
  // may follow.
  virtual void take_later_steps(const store::Reader& file) = 0;
};

}  // namespace depthscope::train
