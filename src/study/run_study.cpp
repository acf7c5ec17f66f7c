#include "study/run_study.hpp"

#include <fmt/format.h>

#include <set>
#include <thread>
#include <tuple>

#include "data/task.hpp"
#include "store/pending_file.hpp"
#include "study/attempt.hpp"
#include "study/disk.hpp"
#include "study/signals.hpp"

namespace depthscope::study {
namespace {

constexpr std::chrono::milliseconds kTick{250};

// Shows progress until it is destroyed. Its thread is outside OpenMP's teams: in one, it would make
// a lone run's team a nested one, and count as a core in use.
std::jthread start_ticker(Scheduler& scheduler, Progress& progress) {
  return std::jthread([&](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    while (!never.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
      progress.update(scheduler.work_left());
    }
  });
}

class StudyRun {
 public:
  explicit StudyRun(const Settings& settings)
      : settings_(settings), progress_(settings.quiet, settings.json_progress) {}

  Summary carry_out(const std::vector<options::RunSpec>& runs, const MemoryLimit& memory) {
    keep_allocator_tight();
    for (const Job& job : make_jobs(runs, settings_.shards)) {
      if (job.shard == settings_.shard) admit(job);
    }
    if (!jobs_.empty()) {
      give_budgets(jobs_, memory, settings_.threads);
      require_fit(jobs_, memory);
      require_disk_space(jobs_, settings_.folder);
      settings_.folder.prepare();
      store::remove_stale_temporaries(settings_.folder.path());
      catch_signals();
      work_through(memory);
    } else {
      announce();
    }
    store::remove_stale_temporaries(settings_.folder.path());
    for (const options::RunSpec* run : summary_.complete)
      progress_.name_file(settings_.folder.run_file(*run));
    summary_.saved_work = saved_work_;
    return summary_;
  }

 private:
  void admit(const Job& job) {
    const options::RunSpec& run = *job.run;
    const RunState state = settings_.folder.state(run);
    ++summary_.runs;
    if (!state.problem.empty()) {
      progress_.warn(state.problem + "; remove it to do this run again");
      ++summary_.failed;
    } else if (state.status != Status::complete) {
      jobs_.push_back(job);
    } else {
      settings_.folder.tidy(run);
      summary_.complete.push_back(&run);
      if (!run.label.empty() && state.label != run.label && relabelled_.insert(run.label).second) {
        progress_.warn(fmt::format(
            "runs of '{}' are already complete under the label '{}', and keep that label",
            run.label, state.label));
      }
    }
  }

  void announce() {
    progress_.tell(fmt::format("{} run{} in {}: {} complete, {} to do", summary_.runs,
                               summary_.runs == 1 ? "" : "s", settings_.folder.path().string(),
                               summary_.complete.size(), jobs_.size()));
  }

  // Runs that another process holds come last: this one waits for them, and takes them over if
  // that process ends first.
  void work_through(const MemoryLimit& memory) {
    announce();
    double work = 0;
    for (const Job& job : jobs_) work += job.work;
    progress_.begin(jobs_.size(), work);
    saved_states_ = SavedStates(settings_.folder);
    std::vector<const Job*> left = pass_over(longest_first(jobs_), memory);
    if (!left.empty() && !stop_requested()) {
      progress_.tell(fmt::format("waiting for {} that another process is working on",
                                 left.size() == 1 ? "a run" : fmt::format("{} runs", left.size())));
    }
    while (!left.empty() && !stop_requested()) {
      std::this_thread::sleep_for(kTick);
      work = 0;
      for (const Job* job : left) work += job->work;
      progress_.begin(jobs_.size(), work);
      left = pass_over(left, memory);
    }
  }

  // Returns the jobs that were held elsewhere.
  std::vector<const Job*> pass_over(std::vector<const Job*> order, const MemoryLimit& memory) {
    std::vector<Outcome> outcomes(jobs_.size(), Outcome::interrupted);
    const auto outcome = [&](const Job* job) -> Outcome& { return outcomes[job - jobs_.data()]; };
    Scheduler scheduler(order, settings_.threads, memory.for_runs());
    const std::jthread ticker =
        settings_.quiet ? std::jthread() : start_ticker(scheduler, progress_);
    scheduler.run([&](const Job& job) {
      outcome(&job) = attempt(job, {settings_, saved_states_, scheduler, progress_, saved_work_});
    });
    for (const Job* job : order) {
      if (outcome(job) == Outcome::failed) ++summary_.failed;
      if (outcome(job) == Outcome::complete) summary_.complete.push_back(job->run);
    }
    std::erase_if(order, [&](const Job* job) { return outcome(job) != Outcome::held_elsewhere; });
    return order;
  }

  const Settings& settings_;
  Progress progress_;
  Summary summary_;
  std::vector<Job> jobs_;  // those to do
  SavedStates saved_states_;
  std::atomic<bool> saved_work_ = false;
  std::set<std::string> relabelled_;
};

}  // namespace

std::vector<std::string> check_data_sets(const std::vector<options::RunSpec>& runs) {
  std::set<std::tuple<TaskName, Arch, std::string, std::string, const hub::Tokens*, int64_t,
                      int64_t, int64_t, int32_t>>
      checked;
  std::set<std::string> notes;
  for (const options::RunSpec& run : runs) {
    const DataOptions& data = run.options.data;
    const Arch arch = run.options.model.arch;
    if (checked
            .emplace(data.task, arch, data.data_hash, data.target_data, data.ids.get(), data.vocab,
                     data.seq, run.options.model.pad_token, data.mask_token)
            .second) {
      for (const std::string& note : data::check_data(run.options)) notes.insert(note);
    }
  }
  return {notes.begin(), notes.end()};
}

Summary run_study(const std::vector<options::RunSpec>& runs, const Settings& settings,
                  const MemoryLimit& memory) {
  return StudyRun(settings).carry_out(runs, memory);
}

}  // namespace depthscope::study
