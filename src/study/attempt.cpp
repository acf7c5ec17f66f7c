#include "study/attempt.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <map>

#include "base/error.hpp"
#include "kernels/isa.hpp"
#include "stats/milestones.hpp"
#include "stats/verdict.hpp"
#include "store/pending_file.hpp"
#include "study/repetition.hpp"
#include "study/run_files.hpp"
#include "study/signals.hpp"

namespace depthscope::study {
namespace {

namespace fs = std::filesystem;

class Attempt {
 public:
  Attempt(const Job& job, const Surroundings& around)
      : job_(job),
        spec_(*job.run),
        around_(around),
        folder_(around.settings.folder),
        steps_(spec_.options.training.steps),
        isa_(train::isa_of(spec_.options, around.settings.isa)) {}

  // The scheduler must stop watching the run before the run goes.
  ~Attempt() {
    around_.scheduler.watch(job_, [] { return 1.0; });
    around_.progress.discount(job_.work * (1 - share(steps_done_)));
  }

  Outcome carry_out() {
    const RunLock lock = folder_.writing([&] { return RunLock(folder_.lock(spec_)); });
    if (!lock.held()) return Outcome::held_elsewhere;
    const RunState state = folder_.state(spec_);
    if (around_.settings.counts_as_done(state)) {
      folder_.tidy(spec_);
      around_.progress.run_ended(spec_.name + ": completed by another process");
      return Outcome::complete;
    }
    if (state.status == Status::complete) return conclude("complete");
    if (!begin()) return Outcome::interrupted;
    try {
      compute();
    } catch (const DataLost&) {
      if (steps_done_ > saved_steps_)
        write_state(false);  // to go on from, once the data is put back
      throw;
    }
    if (!run_->finished() && !is_given_up_) {
      save_progress();
      return Outcome::interrupted;
    }
    complete();
    return conclude(is_given_up_ ? fmt::format("given up at step {}", steps_done_ - 1)
                                 : fmt::format("loss {:.4g}", run_->final_loss()));
  }

 private:
  double share(double steps) const { return steps / static_cast<double>(steps_ + 1); }

  train::Resources resources() const {
    return {isa_, job_.budget, job_.max_threads, folder_.activations(spec_)};
  }
  Means means() const {
    return {around_.settings, around_.progress, job_.budget, job_.max_threads,
            [this] { return around_.scheduler.threads_for(job_); }};
  }
  bool looks_for_onset() const {
    return around_.settings.steps_around_onset != nullptr && steps_ > 1;
  }

  // Returns false if it was stopped.
  bool begin() {
    store::remove_stale_temporaries(folder_.activations(spec_));
    if (fs::exists(folder_.checkpoint(spec_))) {
      try {
        resume(folder_.checkpoint(spec_));
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}; remove it to start this run again", error.what()));
      }
    } else if (!continue_shorter_run()) {
      run_.reset();
      run_ = start_run(spec_, resources(), means());
      if (run_ == nullptr) return false;
    }
    steps_done_ = saved_steps_ = run_->steps_done();
    around_.progress.discount(job_.work * share(steps_done_));
    around_.scheduler.watch(job_, [this] { return share(steps_done_ + run_->step_progress()); });
    return true;
  }

  void resume(const fs::path& checkpoint) {
    const store::Reader file = open_checkpoint(checkpoint, spec_);
    adopt_isa(file.text("isa"));
    run_.reset();
    run_ = train::Run::create(spec_.options, resources());
    run_->load_state(file);
    around_.progress.tell(
        fmt::format("{}: resumes at step {}", spec_.name, file.integer("state_updates")));
  }

  void adopt_isa(const std::string& saved) {
    if (saved == isa_) return;
    if (!kernels::has_isa(saved)) {
      around_.progress.warn(fmt::format(
          "{}: was started with the instruction set {}, which this CPU does not support; it "
          "continues with {}, so its last digits may differ from those of an uninterrupted run",
          spec_.name, saved, isa_));
      return;
    }
    around_.progress.warn(
        fmt::format("{}: continues with the instruction set that it was started with (--isa {})",
                    spec_.name, saved));
    isa_ = saved;
  }

  void pass_over_state(const std::string& obstacle) const {
    around_.progress.warn(fmt::format(
        "{}: cannot continue from the checkpoint of a shorter run: {}", spec_.name, obstacle));
  }

  // The states of runs that differ from this one in their steps alone, the furthest first.
  std::multimap<int64_t, fs::path, std::greater<>> earlier_states() const {
    std::multimap<int64_t, fs::path, std::greater<>> states;
    for (const fs::path& path : around_.saved_states.candidates(spec_)) {
      try {
        const store::Reader file(path);
        if (file.text("lineage") != options::lineage(spec_)) continue;
        const int64_t updates = file.integer("state_updates");
        if (updates <= steps_) states.emplace(updates, path);
      } catch (const InputError& error) {
        if (fs::exists(path)) pass_over_state(error.what());  // else its own run has ended
      }
    }
    return states;
  }

  std::string why_it_starts_anew() const {
    if (spec_.options.record.save_activations)
      return "--save-activations needs the activations of the earlier steps too";
    if (!spec_.options.training.decays_to_the_end()) return "";
    return fmt::format("under --schedule {} the learning rates depend on --steps",
                       spec_.typed.at("schedule"));
  }

  bool continue_shorter_run() {
    if (steps_ == 0) return false;
    for (const auto& [updates, path] : earlier_states()) {
      if (const std::string reason = why_it_starts_anew(); !reason.empty()) {
        around_.progress.warn(
            fmt::format("{}: starts at step 0, not from the checkpoint at step {}, because {}",
                        spec_.name, updates, reason));
        return false;
      }
      try {
        resume(path);
        return true;
      } catch (const InputError& error) {
        pass_over_state(error.what());
        isa_ = train::isa_of(spec_.options, around_.settings.isa);
      }
    }
    return false;
  }

  void compute() {
    Clock::time_point last_save = Clock::now();
    while (!run_->finished() && !is_given_up_ && !stop_requested()) {
      if (seconds_since(last_save) >= around_.settings.checkpoint_seconds) {
        try {
          save_progress();
        } catch (const std::runtime_error& error) {
          // The run's file is far smaller than its state, and may still fit.
          around_.progress.warn(
              fmt::format("{}; the run continues, and will try to save again later", error.what()));
        }
        last_save = Clock::now();
      }
      run_->advance(around_.scheduler.threads_for(job_), stop_requested());
      const int64_t before = steps_done_.exchange(run_->steps_done());
      is_given_up_ = steps_done_ > before && is_hopeless();
    }
  }

  bool is_hopeless() const {
    const int64_t step = steps_done_ - 1;
    return around_.settings.gives_up != nullptr && !run_->finished() &&
           stats::passes_milestone(step - 1, step) &&
           around_.settings.gives_up(spec_.options, run_->course());
  }

  void save_progress() {
    // Where the file system has no locks, another process may have overtaken this one.
    if (steps_done_ == saved_steps_ || folder_.state(spec_).status == Status::complete) return;
    keep_earlier_state();
    write_state(false);
    write_run_file(spec_, *run_, "interrupted", around_.settings);
    saved_steps_ = steps_done_;
  }

  // If the loss has gone on falling since the last checkpoint, that is from before any failure.
  void keep_earlier_state() const {
    if (!looks_for_onset() || stop_requested() || !fs::exists(folder_.checkpoint(spec_))) return;
    const std::vector<double> loss = run_->course().loss;
    const auto level_before = [&](int64_t end) {
      return stats::final_loss_of(std::span(loss).first(end));
    };
    if (!(level_before(steps_done_) < level_before(saved_steps_))) return;
    std::error_code only_a_shortcut;
    fs::remove(folder_.earlier_checkpoint(spec_), only_a_shortcut);
    fs::create_hard_link(folder_.checkpoint(spec_), folder_.earlier_checkpoint(spec_),
                         only_a_shortcut);
  }

  // The state goes first: once the run file is complete, nothing comes back for this run.
  void complete() {
    const bool keep = around_.settings.keep_state && steps_ > 0 && !run_->failed();
    std::exception_ptr state_lost;
    try {
      if (keep) write_state(true);
    } catch (const std::runtime_error&) {
      state_lost = std::current_exception();
    }
    if (looks_for_onset()) std::ofstream(folder_.onset_mark(spec_)).close();
    try {
      write_run_file(spec_, *run_, is_given_up_ ? "stopped" : "complete", around_.settings);
    } catch (const std::runtime_error&) {
      std::error_code ignored;
      fs::remove(folder_.onset_mark(spec_), ignored);
      throw;
    }
    around_.saved_work = true;
    if (state_lost) std::rethrow_exception(state_lost);
  }

  // Once the run's file is complete.
  Outcome conclude(const std::string& end) {
    around_.scheduler.watch(job_, [] { return 1.0; });
    run_.reset();
    if (looks_for_onset() &&
        !record_densely(spec_, around_.settings.steps_around_onset(folder_.run_file(spec_)),
                        means())) {
      return Outcome::interrupted;
    }
    folder_.tidy(spec_);
    around_.progress.run_ended(
        fmt::format("{}{}: {}, {}", spec_.label.empty() ? "" : spec_.label + ", ",
                    options::title_of(spec_), end, duration_text(seconds_since(start_))));
    return Outcome::complete;
  }

  void write_state(bool kept) const {
    write_checkpoint(folder_.checkpoint(spec_), spec_, *run_, isa_, kept, around_.settings);
    around_.saved_work = true;
  }

  const Job& job_;
  const options::RunSpec& spec_;
  const Surroundings& around_;
  const Folder& folder_;
  const int64_t steps_;
  const Clock::time_point start_ = Clock::now();
  std::string isa_;
  std::unique_ptr<train::Run> run_;
  std::atomic<int64_t> steps_done_ = 0;  // read by the scheduler's other threads
  int64_t saved_steps_ = 0;
  bool is_given_up_ = false;
};

}  // namespace

Outcome attempt(const Job& job, const Surroundings& around) {
  try {
    return Attempt(job, around).carry_out();
  } catch (const std::bad_alloc&) {
    around.progress.warn(job.run->name +
                         ": out of memory; give a lower --memory, so that runs use less");
  } catch (const std::exception& error) {
    around.progress.warn(error.what());
  }
  around.progress.run_ended(options::title_of(*job.run) + ": failed");
  return Outcome::failed;
}

}  // namespace depthscope::study
