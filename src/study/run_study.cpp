#include "study/run_study.hpp"

#include <fmt/format.h>

#include <deque>
#include <set>
#include <thread>
#include <tuple>

#include "data/task.hpp"
#include "store/pending_file.hpp"
#include "study/attempt.hpp"
#include "study/disk.hpp"
#include "study/repetition.hpp"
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
  StudyRun(const Settings& settings, const MemoryLimit& memory, const FollowUp& follow_up)
      : settings_(settings),
        memory_(memory),
        follow_up_(follow_up),
        progress_(settings.quiet, settings.json_progress, follow_up != nullptr) {}

  Summary carry_out(std::span<const options::RunSpec> runs) {
    keep_allocator_tight();
    if (follow_up_) added_at_once_ = runs.size();
    const std::vector<const Job*> jobs = take_on(runs);
    if (!jobs.empty()) settings_.folder.prepare();
    progress_.tell(fmt::format("{} run{} in {}: {} complete, {} to do", summary_.runs,
                               summary_.runs == 1 ? "" : "s", settings_.folder.path().string(),
                               summary_.complete.size(), jobs.size()));
    if (!jobs.empty()) {
      store::remove_stale_temporaries(settings_.folder.path());
      catch_signals();
      if (make_branch_points(jobs)) work_through(jobs);
    }
    if (!settings_.keep_state) remove_branch_points(runs);
    store::remove_stale_temporaries(settings_.folder.path());
    if (follow_up_error_) std::rethrow_exception(follow_up_error_);
    for (const options::RunSpec* run : summary_.complete)
      progress_.name_file(settings_.folder.run_file(*run));
    for (const std::filesystem::path& parent : summary_.parents()) progress_.name_file(parent);
    summary_.saved_work = saved_work_;
    return summary_;
  }

 private:
  // The jobs for these runs, and for all that follow those of them which need none, longest first.
  std::vector<const Job*> take_on(std::span<const options::RunSpec> runs) {
    std::vector<Job>& jobs = batches_.emplace_back();
    for (std::deque batches{runs}; !batches.empty(); batches.pop_front()) {
      for (const Job& job : make_jobs(batches.front(), settings_.shards)) {
        if (job.shard != settings_.shard) continue;
        if (is_to_do(*job.run)) {
          jobs.push_back(job);
        } else if (follow_up_) {
          batches.push_back(follow_up_(*job.run));
        }
      }
    }
    give_budgets(jobs, memory_, settings_.threads, backlog_);
    require_fit(jobs, memory_);
    require_disk_space(jobs, settings_.folder);
    for (const Job& job : jobs) {
      backlog_ = {backlog_.jobs + 1, backlog_.work + job.work};
      progress_.add(1, job.work);
    }
    return longest_first(jobs);
  }

  bool is_to_do(const options::RunSpec& run) {
    const RunState state = settings_.folder.state(run);
    ++summary_.runs;
    if (!state.problem.empty()) {
      progress_.warn(state.problem + "; remove it to do this run again");
      ++summary_.failed;
      return false;
    }
    if (!settings_.counts_as_done(state)) return true;
    settings_.folder.tidy(run);
    summary_.complete.push_back(&run);
    if (!run.label.empty() && state.label != run.label && relabelled_.insert(run.label).second) {
      progress_.warn(
          fmt::format("runs of '{}' are already complete under the label '{}', and keep that label",
                      run.label, state.label));
    }
    return false;
  }

  // Branches share these, so they come first, with all threads and all memory.
  bool make_branch_points(const std::vector<const Job*>& jobs) {
    std::set<std::filesystem::path> made;
    for (const Job* job : jobs) {
      const options::RunSpec& branch = *job->run;
      if (branch.options.branch_step == 0 ||
          !made.insert(settings_.folder.branch_point(branch)).second)
        continue;
      std::vector<Job> parent = make_jobs({&branch.sources->parent->run, 1}, 1);
      give_budgets(parent, memory_, settings_.threads);
      require_fit(parent, memory_);
      const int threads = parent.front().max_threads;
      if (!make_branch_point(branch, {settings_, progress_, parent.front().budget, threads,
                                      [=] { return threads; }})) {
        saved_work_ = true;
        return false;
      }
    }
    return true;
  }

  // Other shards may still need them, so they stay until every branch is done.
  void remove_branch_points(std::span<const options::RunSpec> runs) const {
    const auto is_pending = [&](const options::RunSpec& run) {
      return run.options.branch_step > 0 && !settings_.counts_as_done(settings_.folder.state(run));
    };
    if (std::ranges::any_of(runs, is_pending)) return;
    for (const options::RunSpec& run : runs) {
      for (const auto* branch = &run; branch->options.branch_step > 0;
           branch = &branch->sources->parent->run)
        remove_unless_kept(settings_.folder.branch_point(*branch));
    }
  }

  // Runs that another process holds come last: this one waits for them, and takes them over if
  // that process ends first.
  void work_through(const std::vector<const Job*>& jobs) {
    saved_states_ = SavedStates(settings_.folder);
    pass_over(jobs);
    if (const size_t held = held_elsewhere_.size(); held > 0 && !stop_requested()) {
      progress_.tell(fmt::format("waiting for {} that another process is working on",
                                 held == 1 ? "a run" : fmt::format("{} runs", held)));
    }
    while (!held_elsewhere_.empty() && !stop_requested()) {
      std::this_thread::sleep_for(kTick);
      pass_over(std::exchange(held_elsewhere_, {}));
    }
  }

  void pass_over(const std::vector<const Job*>& jobs) {
    Scheduler scheduler(jobs, settings_.threads, memory_.for_runs(), added_at_once_);
    progress_.begin(scheduler.work_left());
    const std::jthread ticker =
        settings_.quiet ? std::jthread() : start_ticker(scheduler, progress_);
    scheduler.run([&](const Job& job) {
      const Outcome outcome =
          attempt(job, {settings_, saved_states_, scheduler, progress_, saved_work_});
      for (const Job* next : note(job, outcome)) scheduler.add(*next);
    });
  }

  // Returns the jobs that follow.
  std::vector<const Job*> note(const Job& job, Outcome outcome) {
    const std::lock_guard lock(mutex_);
    if (outcome == Outcome::held_elsewhere) held_elsewhere_.push_back(&job);
    if (outcome == Outcome::held_elsewhere || outcome == Outcome::interrupted) return {};
    if (outcome == Outcome::failed) ++summary_.failed;
    if (outcome == Outcome::complete) summary_.complete.push_back(job.run);
    backlog_ = {backlog_.jobs - 1, backlog_.work - job.work};
    if (!follow_up_ || follow_up_error_) return {};
    try {
      return take_on(follow_up_(*job.run));
    } catch (const std::exception&) {
      follow_up_error_ = std::current_exception();
      return {};
    }
  }

  const Settings& settings_;
  const MemoryLimit& memory_;
  const FollowUp& follow_up_;
  Progress progress_;
  SavedStates saved_states_;
  size_t added_at_once_ = 0;
  std::atomic<bool> saved_work_ = false;

  std::mutex mutex_;  // for all that follows
  Summary summary_;
  std::deque<std::vector<Job>> batches_;
  Backlog backlog_;
  std::vector<const Job*> held_elsewhere_;
  std::set<std::string> relabelled_;
  std::exception_ptr follow_up_error_;
};

}  // namespace

std::set<std::filesystem::path> Summary::parents() const {
  std::set<std::filesystem::path> files;
  for (const options::RunSpec* run : complete) {
    if (run->sources->parent != nullptr) files.insert(run->sources->parent->file);
  }
  return files;
}

std::vector<std::string> check_data_sets(const std::vector<options::RunSpec>& runs) {
  std::set<std::tuple<TaskName, Arch, std::string, std::string, const hub::Tokens*,
                      const hub::Images*, bool, int64_t, int64_t, int64_t, int64_t, int32_t>>
      checked;
  std::set<std::string> notes;
  for (const options::RunSpec& run : runs) {
    const DataOptions& data = run.options.data;
    const Arch arch = run.options.model.arch;
    if (checked
            .emplace(data.task, arch, data.data_hash, data.target_data, data.ids.get(),
                     data.images.get(), run.options.training.steps > 0, data.hops, data.vocab,
                     data.seq, run.options.model.pad_token, data.mask_token)
            .second) {
      for (const std::string& note : data::check_data(run.options)) notes.insert(note);
    }
  }
  return {notes.begin(), notes.end()};
}

Summary run_study(std::span<const options::RunSpec> runs, const Settings& settings,
                  const MemoryLimit& memory, const FollowUp& follow_up) {
  return StudyRun(settings, memory, follow_up).carry_out(runs);
}

}  // namespace depthscope::study
