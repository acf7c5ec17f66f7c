// Decides which run starts when, and on how many threads. It computes nothing and holds no lock,
// so the scheduler and `plan` follow the same decisions.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <vector>

#include "study/job.hpp"

namespace depthscope::study {

class Queue {
 public:
  // `jobs` are longest first, and each fits in `bytes`.
  Queue(const std::vector<const Job*>& jobs, int threads, int64_t bytes);

  void add(const Job& job);  // behind the others
  // The next job, now counted as running; null if none should start before something changes.
  const Job* start();
  // The threads for the next step of a running job. It gives up those that a waiting job should
  // have, and takes over those that are idle.
  int threads_for(const Job& job);
  // From now on, `done` tells what share of the running job is done.
  void watch(const Job& job, std::function<double()> done);
  void finish(const Job& job);

  bool all_started() const { return waiting_.empty(); }
  bool all_finished() const { return waiting_.empty() && running_.empty(); }
  int idle_threads() const { return idle_threads_; }
  int64_t free_bytes() const { return free_bytes_; }
  double work_left() const { return waiting_work_ + running_work(); }

 private:
  struct Running {
    int threads = 1;
    std::function<double()> done;
  };

  std::list<const Job*>::const_iterator first_that_fits() const;
  double left_of(const Job& job) const;
  double running_work() const;
  int fair_threads(const Job& job, double work) const;
  bool worth_waiting_for_threads(const Job& job) const;

  int threads_;
  int idle_threads_;
  int64_t free_bytes_;
  std::list<const Job*> waiting_;
  double waiting_work_ = 0;
  std::map<const Job*, Running> running_;
};

// The most that the jobs hold at once, if each takes time in proportion to its work.
int64_t predicted_peak(const std::vector<const Job*>& jobs, int threads, int64_t bytes);

}  // namespace depthscope::study
