#include "study/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "base/error.hpp"

namespace depthscope::study {
namespace {

constexpr int64_t kUnlimited = int64_t{1} << 60;

void give_budget(Job& job, int64_t available, int threads, double at_once) {
  const RunOptions& options = job.run->options;
  // Each thread has scratch memory of its own.
  job.max_threads = std::min(threads, job.estimate.useful_threads);
  job.estimate = train::estimate(options, available, job.max_threads);
  while (job.estimate.least_bytes > available && job.max_threads > 1) {
    job.max_threads /= 2;
    job.estimate = train::estimate(options, available, job.max_threads);
  }
  const double fitting =
      static_cast<double>(available) / std::max<int64_t>(job.estimate.least_bytes, 1);
  job.budget = available / static_cast<int64_t>(std::max(1.0, std::min(at_once, fitting)));
  if (job.estimate.bytes > job.budget) {
    job.estimate = train::estimate(options, job.budget, job.max_threads);
  } else {
    job.budget = available;  // as in the estimate
  }
}

}  // namespace

std::vector<const Job*> longest_first(const std::vector<Job>& jobs) {
  std::vector<const Job*> order;
  order.reserve(jobs.size());
  for (const Job& job : jobs) order.push_back(&job);
  std::sort(order.begin(), order.end(), [](const Job* a, const Job* b) {
    return a->work != b->work ? a->work > b->work : a->run->name < b->run->name;
  });
  return order;
}

std::vector<Job> make_jobs(std::span<const options::RunSpec> runs, int shards) {
  std::vector<Job> jobs;
  jobs.reserve(runs.size());
  for (const options::RunSpec& run : runs) {
    const train::Estimate estimate = train::estimate(run.options, kUnlimited, 1);
    jobs.push_back({.run = &run, .work = estimate.work, .estimate = estimate});
  }
  using Load = std::pair<double, int>;  // work, shard
  std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
  for (int shard = 0; shard < shards; ++shard) loads.emplace(0, shard);
  for (const Job* job : longest_first(jobs)) {
    const auto [work, shard] = loads.top();
    loads.pop();
    loads.emplace(work + job->work, shard);
    jobs[job - jobs.data()].shard = shard;
  }
  return jobs;
}

void give_budgets(std::vector<Job>& jobs, const MemoryLimit& memory, int threads, Backlog others) {
  double total = others.work;
  for (const Job& job : jobs) total += job.work;
  for (Job& job : jobs) {
    // A run with a third of the work will have a third of the threads, and so of the memory.
    const double at_once =
        std::min({static_cast<double>(threads), static_cast<double>(jobs.size() + others.jobs),
                  total / job.work + 0.25});
    give_budget(job, std::max<int64_t>(memory.for_runs(), 0), threads, at_once);
  }
}

void require_room_to_plan(const options::RunSpec& run, const MemoryLimit& memory) {
  constexpr int64_t kQuickToPlan = 2000;  // blocks
  const ModelOptions& model = run.options.model;
  if (std::max(model.depth, model.encoder_depth) <= kQuickToPlan) return;
  const int64_t bytes = train::bytes_of_distinct_blocks(run.options);
  if (bytes == 0 || bytes <= memory.for_runs()) return;
  throw InputError(fmt::format("{} needs more than {} of memory, but {} allows only {}", run.name,
                               size_text(memory.cap_for(bytes)), memory.source,
                               size_text(memory.cap)));
}

void require_fit(const std::vector<Job>& jobs, const MemoryLimit& memory) {
  const auto too_large =
      std::count_if(jobs.begin(), jobs.end(), [&](const Job& job) { return !job.fits(memory); });
  if (too_large == 0) return;
  const Job& largest = *std::max_element(jobs.begin(), jobs.end(), [](const Job& a, const Job& b) {
    return a.estimate.bytes < b.estimate.bytes;
  });
  const int64_t needed = memory.cap_for(largest.estimate.least_bytes);
  throw InputError(fmt::format(
      "{} needs {} of memory, but {} allows only {}{}", largest.run->name, size_text(needed),
      memory.source, size_text(memory.cap),
      too_large > 1 ? fmt::format(" ({} runs do not fit; this is the largest)", too_large) : ""));
}

}  // namespace depthscope::study
