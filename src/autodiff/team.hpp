// The threads of one computation. All run the same code on their own share of the rows.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "autodiff/arena.hpp"
#include "autodiff/barrier.hpp"
#include "autodiff/rows.hpp"
#include "kernels/kernels.hpp"

namespace depthscope::autodiff {

template <class T>
struct Worker {
  int index, count;
  Rows shape;
  Range chunks, rows;  // its own
  bool whole_groups;   // no group is shared between workers
  const kernels::Kernels<T>& kernels;
  T* workspace;
  // What the next stage will read, and what the ops up to the next product will.
  kernels::Lookahead &lookahead, &next_ops;
  Barrier& team_barrier;

  // Returns true on every worker if the team was asked to stop.
  bool barrier() const { return team_barrier.wait(count); }
  Range share(int64_t n) const { return part_of(n, index, count); }
  // Its share of `per_group` items in each group: those of its own groups, if they are whole.
  Range share_of_groups(int64_t per_group) const {
    const Range groups = share(shape.groups);
    return whole_groups ? Range{groups.begin * per_group, groups.end * per_group}
                        : share(shape.groups * per_group);
  }
};

template <class T>
class Team {
 public:
  // `isa` is one of kernels::isa_names(), or empty for the best.
  Team(Rows shape, const std::string& isa, int max_threads);
  static int64_t bytes(int max_threads) { return max_threads * kernels::kWorkspace * sizeof(T); }

  int max_threads() const { return max_threads_; }
  const kernels::Kernels<T>& kernels() const { return kernels_; }

  // OMP_PROC_BIND confines a nested team to its parent's share of the places. That is too little
  // for a team that takes over its neighbours' threads, so this has a nested team ignore the
  // binding.
  void unbind_when_nested() { unbind_when_nested_ = true; }

  // Calls job(worker) on up to `threads` OpenMP threads, with denormals flushed.
  template <class Job>
  void run(int threads, const std::atomic<bool>* stop, const Job& job) {
    launch(threads, stop, &job, [](const void* erased, const Worker<T>& worker) {
      (*static_cast<const Job*>(erased))(worker);
    });
  }

 private:
  void launch(int threads, const std::atomic<bool>* stop, const void* job,
              void (*call)(const void*, const Worker<T>&));

  Rows shape_;
  int max_threads_;
  kernels::Kernels<T> kernels_;
  Arena workspaces_;
  bool unbind_when_nested_ = false;
};

}  // namespace depthscope::autodiff
