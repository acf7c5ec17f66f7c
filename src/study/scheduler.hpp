// Works through a Queue on OpenMP threads.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "study/queue.hpp"

namespace depthscope::study {

// The lock is held only for the Queue's decisions, and a worker without a job sleeps.
class Scheduler {
 public:
  // There is room for `added_at_once` running jobs even if there are fewer at first.
  Scheduler(const std::vector<const Job*>& jobs, int threads, int64_t bytes,
            size_t added_at_once = 0);

  // Calls `work`, which must not throw, for each job, until all are done or a stop is requested.
  // `work` may open an OpenMP team of threads_for(job) threads.
  void run(const std::function<void(const Job&)>& work);

  // As in Queue, from any thread.
  void add(const Job& job);
  int threads_for(const Job& job);
  void watch(const Job& job, std::function<double()> done);
  double work_left();

 private:
  const Job* next_after(const Job* finished);

  int workers_;
  Queue queue_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace depthscope::study
