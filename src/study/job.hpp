// What each run costs, which shard it falls in, and what it may use.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "options/run_spec.hpp"
#include "study/memory.hpp"
#include "train/run.hpp"

namespace depthscope::study {

struct Job {
  const options::RunSpec* run = nullptr;
  double work = 0;  // the same on every host
  int shard = 0;
  // Until give_budgets sets these, they are for one thread and unlimited memory.
  int64_t budget = 0;
  int max_threads = 1;
  train::Estimate estimate = {};

  bool fits(const MemoryLimit& memory) const { return estimate.bytes <= memory.for_runs(); }
};

// One job a run, in the runs' order. Longest first, each goes to the shard with the least work, so
// the split depends on the study alone.
std::vector<Job> make_jobs(std::span<const options::RunSpec> runs, int shards);

// Most work first; ties by name.
std::vector<const Job*> longest_first(const std::vector<Job>& jobs);

struct Backlog {
  size_t jobs = 0;
  double work = 0;
};

// Shares the memory among as many of `jobs` and of the `others` as can usefully go at once.
void give_budgets(std::vector<Job>& jobs, const MemoryLimit& memory, int threads,
                  Backlog others = {});

// Throws an InputError that names the largest run that does not fit, and the size that it needs.
void require_fit(const std::vector<Job>& jobs, const MemoryLimit& memory);

// Where every block has a layout of its own, even an estimate takes memory. This throws an
// InputError if it would take much, and the run cannot fit anyway.
void require_room_to_plan(const options::RunSpec& run, const MemoryLimit& memory);

}  // namespace depthscope::study
