// One run: options in, record out.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "options/run_options.hpp"
#include "store/reader.hpp"
#include "store/writer.hpp"

namespace depthscope::train {

// Bytes are the run's own peak, without the process around it, for at most `threads` threads.
struct Estimate {
  int64_t parameters = 0;
  double flops_per_step = 0;  // matrix products, forward and backward, nothing recomputed
  double work = 0;            // the whole run in FLOP-equivalents; the same on every host
  int64_t least_bytes = 0;    // below this the run cannot start
  int64_t bytes = 0;          // what it takes within the budget; least_bytes if it cannot fit
  int useful_threads = 1;     // more would not make it faster
  std::string strategy;       // "keep", "recompute", "recompute, every 12th input, streamed", …
};

// Takes no memory to speak of. Throws an InputError if a constant is not finite at this depth.
Estimate estimate(const RunOptions& options, int64_t budget_bytes, int threads);

struct Resources {
  std::string isa;  // one of kernels::isa_names()
  int64_t budget_bytes = 0;
  int max_threads = 1;
};

class Run {
 public:
  static std::unique_ptr<Run> create(const RunOptions& options, const Resources& resources);
  virtual ~Run() = default;

  virtual int64_t rows_done() const = 0;  // of steps + 1
  virtual bool finished() const = 0;      // all rows done, or stopped by a non-finite value
  virtual bool failed() const = 0;  // stopped by a non-finite value: there is no state to keep
  // Of the row in progress, from 0 to 1; may be read from any thread.
  virtual double row_progress() const = 0;

  // Computes the next row on an OpenMP team of its own; `threads` may differ from call to call.
  // Once `stop` is set it returns early, with the row undone, unless its update has begun.
  // DataLost also leaves the row undone, and the state fit to be saved.
  virtual void advance(int threads, const std::atomic<bool>& stop) = 0;

  // Axes, datasets and replay group of the rows done, and the attributes that the run measures:
  // isa, threads, parameters, flops_per_step, seconds_per_step, the task's levels, final_loss,
  // eval_loss, verdict, sees_future, failure_*. The caller adds options, label and status.
  virtual void write_record(store::Writer& file) const = 0;
  virtual std::string verdict() const = 0;
  virtual double final_loss() const = 0;

  // Weights, optimiser state and statistics, as arrays under "state/" and attributes "state_*".
  // A run with the same options loads them before its first row. Its `steps` may differ, if it is
  // at least the attribute state_updates and the schedule is not cosine.
  virtual void save_state(store::Writer& file) const = 0;
  virtual void load_state(const store::Reader& file) = 0;
};

}  // namespace depthscope::train
