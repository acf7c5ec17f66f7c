#include "autodiff/barrier.hpp"

#include <chrono>

#include "kernels/cpu.hpp"

namespace depthscope::autodiff {

bool Barrier::wait(int threads) {
  constexpr std::chrono::microseconds kSpin(100);  // a few times what waking a thread takes
  const uint32_t before = release_.load(std::memory_order_relaxed);
  if (arrived_.fetch_add(1, std::memory_order_acq_rel) == threads - 1) {
    const bool stop = stop_ != nullptr && stop_->load();
    arrived_.store(0, std::memory_order_relaxed);
    release_ = (before & ~1U) + 2 + (stop ? 1 : 0);
    if (sleepers_ > 0) wake_sleepers();
    return stop;
  }
  const auto is_over = [&] { return release_ != before || abandoned_; };
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + kSpin;
  while (spins_ && !is_over() && Clock::now() < end) kernels::relax();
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
