#include "autodiff/barrier.hpp"

#include <sched.h>

#include <chrono>

#include "kernels/cpu.hpp"

namespace depthscope::autodiff {

bool Barrier::wait(int threads) {
  // A thread that sleeps is late for the next barrier, so sleeping must stay rare on an idle
  // machine.
  constexpr std::chrono::milliseconds kSpin(1);
  const uint32_t before = release_.load(std::memory_order_relaxed);
  const int cpu = sched_getcpu(), earlier_cpu = last_cpu_.exchange(cpu, std::memory_order_relaxed);
  const bool spins = spins_ && !shares_cpu_.load(std::memory_order_relaxed);
  if (arrived_.fetch_add(1, std::memory_order_acq_rel) == threads - 1) {
    const bool stop = stop_ != nullptr && stop_->load();
    shares_cpu_.store(cpu == earlier_cpu, std::memory_order_relaxed);
    arrived_.store(0, std::memory_order_relaxed);
    release_ = (before & ~1U) + 2 + (stop ? 1 : 0);
    if (sleepers_ > 0) wake_sleepers();
    return stop;
  }
  const auto is_over = [&] { return release_ != before || abandoned_; };
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + kSpin;
  while (spins && !is_over() && Clock::now() < end) kernels::relax();
  if (!is_over()) {
    std::unique_lock lock(mutex_);
    ++sleepers_;
    released_.wait(lock, is_over);
    --sleepers_;
  }
  const uint32_t now = release_;
  if (now == before) throw Abandoned();
  return (now & 1) != 0;
}

void Barrier::abandon() {
  abandoned_ = true;
  wake_sleepers();
}

// A thread that has counted itself, but is not yet asleep, still holds the lock.
void Barrier::wake_sleepers() {
  { const std::lock_guard lock(mutex_); }
  released_.notify_all();
}

}  // namespace depthscope::autodiff
