#include "study/scheduler.hpp"

#include <omp.h>

#include <algorithm>

#include "study/signals.hpp"

namespace depthscope::study {

Scheduler::Scheduler(const std::vector<const Job*>& jobs, int threads, int64_t bytes,
                     size_t added_at_once)
    : workers_(static_cast<int>(std::min<size_t>(std::max(jobs.size(), added_at_once), threads))),
      queue_(jobs, threads, bytes) {}

void Scheduler::run(const std::function<void(const Job&)>& work) {
  const auto worker = [&] {
    for (const Job* job = next_after(nullptr); job != nullptr; job = next_after(job)) work(*job);
  };
  // Not an `if` clause: libgomp starts new threads for every nested team, even under a team of one.
  if (workers_ <= 1) return worker();
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(workers_)
  worker();
}

void Scheduler::add(const Job& job) {
  const std::lock_guard lock(mutex_);
  queue_.add(job);
  changed_.notify_all();
}

int Scheduler::threads_for(const Job& job) {
  if (job.estimate.useful_threads <= 1) return 1;  // and its steps are too short to share a lock
  const std::lock_guard lock(mutex_);
  const int idle = queue_.idle_threads();
  const int threads = queue_.threads_for(job);
  if (queue_.idle_threads() > idle) changed_.notify_all();
  return threads;
}

void Scheduler::watch(const Job& job, std::function<double()> done) {
  const std::lock_guard lock(mutex_);
  queue_.watch(job, std::move(done));
}

double Scheduler::work_left() {
  const std::lock_guard lock(mutex_);
  return queue_.work_left();
}

// A worker sleeps only while some job runs, and that job's end wakes it.
const Job* Scheduler::next_after(const Job* finished) {
  std::unique_lock lock(mutex_);
  if (finished != nullptr) {
    queue_.finish(*finished);
    changed_.notify_all();
  }
  while (!queue_.all_finished() && !stop_requested()) {
    if (const Job* job = queue_.start()) return job;
    changed_.wait(lock);
  }
  return nullptr;
}

}  // namespace depthscope::study
