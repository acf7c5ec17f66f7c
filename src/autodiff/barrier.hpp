#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "autodiff/arena.hpp"

namespace depthscope::autodiff {

// Spins briefly, then sleeps. A deep model passes thousands of barriers a step, and OpenMP's
// own would spin for milliseconds at each whenever another process shares the cores.
// It never yields, since on a busy machine that would give away a whole time slice.
class Barrier {
 public:
  // Where there are more threads than cores, spinning only keeps the awaited thread from running.
  explicit Barrier(const std::atomic<bool>* stop, bool spins = true) : stop_(stop), spins_(spins) {}
  // Returns the same reading of `stop` to all. Throws Abandoned once a thread has given up.
  bool wait(int threads);
  void abandon();
  struct Abandoned {};

 private:
  void wake_sleepers();

  alignas(kCacheLine) std::atomic<int> arrived_ = 0;
  // Of the thread that arrived last, and whether the system had the last two on one processor. That
  // happens on a busy machine, and spinning would then only hold up the other.
  std::atomic<int> last_cpu_ = -1;
  std::atomic<bool> shares_cpu_ = false;
  alignas(kCacheLine) std::atomic<uint32_t> release_ = 0;  // 2 × generation + stop
  std::atomic<bool> abandoned_ = false;
  std::atomic<int> sleepers_ = 0;
  const std::atomic<bool>* stop_;
  bool spins_;
  std::mutex mutex_;
  std::condition_variable released_;
};

}  // namespace depthscope::autodiff
