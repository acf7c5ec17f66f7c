#include "study/duration.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"

namespace depthscope::study {

Duration::Duration(const Settings& settings, const MemoryLimit& memory)
    : settings_(settings),
      effort_per_second_(train::effort_per_second(settings.isa)),
      bytes_(double(std::max<int64_t>(memory.for_runs(), 1))),
      cores_(std::min(settings.threads, omp_get_num_procs())) {}

double Duration::share_left(const Job& job, Status status) const {
  const RunOptions& options = job.run->options;
  const double of_own = 1 - double(options.branch_step) / double(options.training.steps + 1);
  if (status != Status::interrupted) return status == Status::missing ? of_own : 0;
  try {
    const int64_t done =
        store::Reader(settings_.folder.checkpoint(*job.run)).integer("state_updates");
    return 1 - double(done) / double(options.training.steps + 1);
  } catch (const InputError&) {
    return of_own;  // without its checkpoint, the run starts again
  }
}

double Duration::add(const Job& job, Status status) {
  // Two threads of one run are 1.8 times as fast as one. Each further doubling is taken to gain as
  // much.
  constexpr double kThreadExponent = 0.85;
  const double on_one = share_left(job, status) * job.estimate.effort / effort_per_second_;
  const double alone = on_one / std::pow(std::min(job.max_threads, cores_), kThreadExponent);
  thread_seconds_ += on_one;
  byte_seconds_ += alone * std::min(double(job.estimate.bytes), bytes_);
  longest_ = std::max(longest_, alone);
  return alone;
}

// The threads set the pace, or the memory, or the longest run.
double Duration::take_total() {
  return std::max({std::exchange(thread_seconds_, 0) / cores_,
                   std::exchange(byte_seconds_, 0) / bytes_, std::exchange(longest_, 0)});
}

}  // namespace depthscope::study
