#include "study/queue.hpp"

#include <algorithm>
#include <cmath>

namespace depthscope::study {
namespace {

// How far past a job that does not fit to look. Bounded, so that a study's time stays linear.
constexpr int kLookAhead = 256;
// A share of 1.1 threads is not worth a second one, which is never used as well as the first.
constexpr double kRoundingSlack = 0.15;
// A probe waits for threads for at most this share of the time that it would take without them.
constexpr double kLongestWait = 0.25;

int most_threads(const Job& job) {
  return std::clamp(job.estimate.useful_threads, 1, job.max_threads);
}

// A probe is a single step, so it keeps the threads that it starts with.
bool is_probe(const Job& job) { return job.run->options.training.steps == 0; }

}  // namespace

Queue::Queue(const std::vector<const Job*>& jobs, int threads, int64_t bytes)
    : threads_(threads), idle_threads_(threads), free_bytes_(bytes) {
  for (const Job* job : jobs) add(*job);
}

void Queue::add(const Job& job) {
  waiting_.push_back(&job);
  waiting_work_ += job.work;
}

const Job* Queue::start() {
  const auto next = first_that_fits();
  if (idle_threads_ == 0 || next == waiting_.end()) return nullptr;
  const Job& job = **next;
  const int wanted = fair_threads(job, job.work);
  if (wanted > idle_threads_ && is_probe(job) && worth_waiting_for_threads(job)) return nullptr;
  waiting_.erase(next);
  waiting_work_ = waiting_.empty() ? 0 : waiting_work_ - job.work;
  idle_threads_ -= running_[&job].threads = std::min(wanted, idle_threads_);
  free_bytes_ -= job.estimate.bytes;
  return &job;
}

int Queue::threads_for(const Job& job) {
  int& held = running_.at(&job).threads;
  const int wanted =
      first_that_fits() == waiting_.end() ? most_threads(job) : fair_threads(job, left_of(job));
  idle_threads_ += held;
  held = std::min(wanted, idle_threads_);
  idle_threads_ -= held;
  return held;
}

void Queue::watch(const Job& job, std::function<double()> done) {
  running_.at(&job).done = std::move(done);
}

void Queue::finish(const Job& job) {
  idle_threads_ += running_.at(&job).threads;
  free_bytes_ += job.estimate.bytes;
  running_.erase(&job);
}

std::list<const Job*>::const_iterator Queue::first_that_fits() const {
  auto job = waiting_.begin();
  for (int seen = 0; job != waiting_.end() && seen < kLookAhead; ++job, ++seen) {
    if ((*job)->estimate.bytes <= free_bytes_) return job;
  }
  return waiting_.end();
}

double Queue::left_of(const Job& job) const {
  const std::function<double()>& done = running_.at(&job).done;
  return job.work * (done ? std::max(1 - done(), 0.0) : 1);
}

double Queue::running_work() const {
  double work = 0;
  for (const auto& running : running_) work += left_of(*running.first);
  return work;
}

int Queue::fair_threads(const Job& job, double work) const {
  const double share = threads_ * work / std::max({work_left(), work, 1.0});
  return std::clamp(static_cast<int>(std::ceil(share - kRoundingSlack)), 1, most_threads(job));
}

bool Queue::worth_waiting_for_threads(const Job& job) const {
  return std::any_of(running_.begin(), running_.end(), [&](const auto& running) {
    return left_of(*running.first) / running.second.threads <
           kLongestWait * job.work / idle_threads_;
  });
}

int64_t predicted_peak(const std::vector<const Job*>& jobs, int threads, int64_t bytes) {
  struct Simulated {
    const Job* job;
    double left;
    int threads = 0;
  };
  Queue queue(jobs, threads, bytes);
  const double longest_stride = queue.work_left() / threads / 200;
  std::list<Simulated> running;
  int64_t peak = 0;
  while (!queue.all_started()) {
    while (const Job* job = queue.start()) {
      const Simulated& run = running.emplace_back(Simulated{job, job->work});
      queue.watch(*job, [&run] { return 1 - run.left / run.job->work; });
    }
    peak = std::max(peak, bytes - queue.free_bytes());
    double stride = longest_stride;
    for (Simulated& run : running) {
      if (run.threads == 0 || !is_probe(*run.job)) run.threads = queue.threads_for(*run.job);
      stride = std::min(stride, run.left / run.threads);
    }
    running.remove_if([&](Simulated& run) {
      const bool ends = run.left / run.threads <= stride;
      run.left -= stride * run.threads;
      if (ends) queue.finish(*run.job);
      return ends;
    });
  }
  return peak;
}

}  // namespace depthscope::study
