#include "study/queue.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <thread>

#include "base/error.hpp"
#include "study/scheduler.hpp"
#include "support/catch.hpp"

using namespace depthscope;
using namespace depthscope::study;

namespace {

// Add them longest first.
class Jobs {
 public:
  const Job* add(double work, int64_t bytes, int64_t steps, int useful_threads = 64) {
    runs_.emplace_back().options.training.steps = steps;
    Job& job = jobs_.emplace_back(Job{.run = &runs_.back(), .work = work, .max_threads = 64});
    job.estimate.bytes = bytes;
    job.estimate.useful_threads = useful_threads;
    return all.emplace_back(&job);
  }

  std::vector<const Job*> all;

 private:
  std::deque<options::RunSpec> runs_;
  std::deque<Job> jobs_;
};

}  // namespace

TEST_CASE("equal runs go side by side, and the last takes over the idle threads") {
  Jobs jobs;
  for (int i = 0; i < 3; ++i) jobs.add(100, 1, 10);
  Queue queue(jobs.all, 2, 100);
  CHECK(queue.start() == jobs.all[0]);
  CHECK(queue.start() == jobs.all[1]);
  CHECK(queue.start() == nullptr);
  CHECK(queue.threads_for(*jobs.all[0]) == 1);
  queue.finish(*jobs.all[0]);
  CHECK(queue.start() == jobs.all[2]);
  queue.finish(*jobs.all[1]);
  CHECK(queue.threads_for(*jobs.all[2]) == 2);
}

TEST_CASE("a run with most of the work starts on most of the threads, and hands them back") {
  Jobs jobs;
  const Job& deep = *jobs.add(750, 1, 10);
  for (int i = 0; i < 250; ++i) jobs.add(1, 1, 10);
  Queue queue(jobs.all, 64, 1000);
  int started = 0;
  while (queue.start()) ++started;
  CHECK(started == 17);
  CHECK(queue.threads_for(deep) == 48);
  queue.watch(deep, [] { return 2.0 / 3; });  // 250 of 500 are left
  CHECK(queue.threads_for(deep) == 32);
  CHECK(queue.idle_threads() == 16);
}

TEST_CASE("a run takes no more threads than it can use") {
  Jobs jobs;
  const Job& job = *jobs.add(100, 1, 10, 3);
  Queue queue(jobs.all, 64, 100);
  queue.start();
  CHECK(queue.threads_for(job) == 3);
}

TEST_CASE("a probe waits for threads that are about to fall idle, and for no others") {
  const double done = GENERATE(0.95, 0.6);
  Jobs jobs;
  for (int i = 0; i < 3; ++i) jobs.add(100, 1, 0);
  Queue queue(jobs.all, 2, 100);
  queue.start();
  queue.watch(*queue.start(), [&] { return done; });
  queue.finish(*jobs.all[0]);
  CHECK(queue.start() == (done > 0.9 ? nullptr : jobs.all[2]));
}

TEST_CASE("runs that do not fit together take turns, and smaller ones fill the gap") {
  Jobs jobs;
  jobs.add(100, 60, 10);
  jobs.add(100, 60, 10);
  jobs.add(100, 30, 10);
  CHECK(predicted_peak(jobs.all, 2, 100) == 90);
  CHECK(predicted_peak(jobs.all, 2, 200) == 120);
  CHECK(predicted_peak(jobs.all, 1, 200) == 60);
  Queue queue(jobs.all, 2, 80);
  CHECK(queue.start() == jobs.all[0]);
  CHECK(queue.start() == nullptr);
  CHECK(queue.threads_for(*jobs.all[0]) == 2);
}

TEST_CASE("the scheduler does each job once, within its threads and its memory", "[threads]") {
  std::mt19937 random(GENERATE(1, 2, 3, 4));
  const int threads = 1 + static_cast<int>(random() % 6);
  Jobs jobs;
  for (int i = 300; i > 0; --i)
    jobs.add(std::pow(1.5, i / 3), 1 + random() % 100, random() % 3, 1 + random() % 4);
  Scheduler scheduler(jobs.all, threads, 100);
  std::mutex mutex;
  std::vector<const Job*> done;
  int64_t bytes = 0;
  int busy = 0;
  bool exceeded = false;
  const auto use = [&](int64_t more_bytes, int more_threads) {
    const std::lock_guard lock(mutex);
    bytes += more_bytes;
    busy += more_threads;
    exceeded |= bytes > 100 || busy > threads;
  };
  scheduler.run([&](const Job& job) {
    use(job.estimate.bytes, 0);
    for (int64_t row = 0; row <= job.run->options.training.steps; ++row) {
      const int held = scheduler.threads_for(job);
      use(0, held);
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      use(0, -held);
    }
    use(-job.estimate.bytes, 0);
    const std::lock_guard lock(mutex);
    done.push_back(&job);
  });
  CHECK_FALSE(exceeded);
  CHECK(done.size() == jobs.all.size());
  CHECK(std::is_permutation(done.begin(), done.end(), jobs.all.begin()));
}

TEST_CASE("sizes are read and written in binary units") {
  CHECK(parse_size("600M", "--memory") == 600 * kMiB);
  CHECK(parse_size("1.5 GiB", "--memory") == 1536 * kMiB);
  CHECK(parse_size("8gb", "--memory") == 8192 * kMiB);
  for (const char* bad : {"600", "M", "-1G", "1e30G", "8GG", "nanG", ""}) {
    CHECK_THROWS_AS(parse_size(bad, "--memory"), InputError);
  }
  for (const int64_t bytes : {int64_t{1}, 600 * kMiB + 1, 12345 * kMiB, kMiB << 30}) {
    const int64_t read_back = parse_size(size_text(bytes), "");
    CHECK(read_back >= bytes);
    CHECK(read_back <= bytes + bytes / 100 + kMiB);
  }
}

TEST_CASE("the scheduler also does the jobs that running ones add", "[threads]") {
  Jobs jobs;
  for (int i = 0; i < 200; ++i) jobs.add(1, 30, 1);
  Scheduler scheduler({jobs.all.front()}, 4, 100, 4);
  std::vector<std::atomic<int>> times_done(jobs.all.size());
  scheduler.run([&](const Job& job) {
    const auto index = size_t(std::ranges::find(jobs.all, &job) - jobs.all.begin());
    ++times_done[index];
    for (const size_t next : {2 * index + 1, 2 * index + 2}) {
      if (next < jobs.all.size()) scheduler.add(*jobs.all[next]);
    }
  });
  CHECK(std::ranges::all_of(times_done, [](const auto& times) { return times == 1; }));
}
