#include "study/repetition.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "kernels/isa.hpp"
#include "study/run_files.hpp"
#include "study/saved_states.hpp"
#include "study/signals.hpp"

namespace depthscope::study {
namespace {

namespace fs = std::filesystem;

// The run's own, if this CPU has it.
std::string isa_to_repeat(const store::Reader& file, const RunOptions& options) {
  return kernels::has_isa(file.text("isa")) ? file.text("isa") : train::isa_of(options, "");
}

// The run as near before `step` as these checkpoints bring it. It is null if it was stopped.
std::unique_ptr<train::Run> nearest_before(const options::RunSpec& spec, int64_t step,
                                           const std::vector<fs::path>& checkpoints,
                                           const train::Resources& resources, const Means& means) {
  std::multimap<int64_t, fs::path, std::greater<>> usable;
  const auto unless_damaged = [&](const fs::path& path, const auto& use) {
    try {
      use(open_checkpoint(path, spec));
      return true;
    } catch (const InputError& error) {
      if (fs::exists(path)) means.progress.warn(fmt::format("{}; it is not used", error.what()));
      return false;
    }
  };
  for (const fs::path& path : checkpoints) {
    unless_damaged(path, [&](const store::Reader& file) {
      const int64_t updates = file.integer("state_updates");
      if (updates > 0 && updates <= step) usable.emplace(updates, path);
    });
  }
  for (const auto& [updates, path] : usable) {
    std::unique_ptr<train::Run> run = train::Run::create(spec.options, resources);
    if (unless_damaged(path, [&](const store::Reader& file) { run->load_state(file); })) return run;
  }
  return start_run(spec, resources, means);
}

// The run's own checkpoints, those that branches have left, and those of shorter runs.
std::vector<fs::path> checkpoints_in(const Folder& folder, const options::RunSpec& spec) {
  std::vector<fs::path> paths;
  if (!spec.options.training.decays_to_the_end()) paths = SavedStates(folder).candidates(spec);
  const std::string own = folder.checkpoint(spec).filename().string();
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.path(), absent)) {
    if (entry.path().filename().string().starts_with(own)) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  return paths;
}

bool has_repeated(const train::Run& run, const store::Reader& file) {
  const std::vector<double> now = run.course().loss, then = file.read<double>("loss");
  const auto [first, second] = std::ranges::mismatch(
      now, then, [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
  return first == now.end() || second == then.end();
}

bool holds_step(const fs::path& checkpoint, int64_t step) {
  try {
    return store::Reader(checkpoint).integer("state_updates") == step;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

bool make_branch_point(const options::RunSpec& branch, const Means& means) {
  const options::Parent& parent = *branch.sources->parent;
  const Settings& settings = means.settings;
  const int64_t step = branch.options.branch_step;
  const fs::path path = settings.folder.branch_point(branch);
  if (holds_step(path, step)) return true;

  std::vector<fs::path> checkpoints = checkpoints_in(settings.folder, parent.run);
  if (std::error_code absent;
      !equivalent(parent.file.parent_path(), settings.folder.path(), absent)) {
    std::ranges::copy(checkpoints_in(Folder(parent.file.parent_path()), parent.run),
                      std::back_inserter(checkpoints));
  }
  const store::Reader file(parent.file);
  const std::string isa = isa_to_repeat(file, parent.run.options);
  const std::unique_ptr<train::Run> run =
      nearest_before(parent.run, step, checkpoints, {isa, means.budget, means.max_threads}, means);
  if (run == nullptr) return false;
  means.progress.tell(run->steps_done() == step
                          ? fmt::format("{}: has a checkpoint at step {}", parent.run.name, step)
                          : fmt::format("{}: repeating steps {} to {} for its branches",
                                        parent.run.name, run->steps_done(), step - 1));
  do {
    const Clock::time_point start = Clock::now();
    while (run->steps_done() < step && !run->finished() && !stop_requested()) {
      run->advance(means.threads(), stop_requested());
      if (seconds_since(start) >= settings.checkpoint_seconds) break;
    }
    if (run->failed()) {
      throw std::runtime_error(
          fmt::format("'{}' does not repeat: this time it overflows at step {}",
                      parent.file.string(), run->steps_done() - 1));
    }
    write_checkpoint(path, parent.run, *run, isa, settings.keep_state, settings);
  } while (run->steps_done() < step && !stop_requested());
  if (!has_repeated(*run, file)) {
    means.progress.warn(fmt::format(
        "'{}' does not repeat to the bit with this version and CPU, so its branches start from "
        "other weights than it had; to compare with those, add a branch that changes nothing",
        parent.file.string()));
  }
  return run->steps_done() == step;
}

std::unique_ptr<train::Run> start_run(const options::RunSpec& run,
                                      const train::Resources& resources, const Means& means) {
  if (run.options.branch_step == 0) return train::Run::create(run.options, resources);
  if (!make_branch_point(run, means)) return nullptr;
  const fs::path point = means.settings.folder.branch_point(run);
  try {
    std::unique_ptr<train::Run> branch = train::Run::create(run.options, resources);
    branch->load_state(open_checkpoint(point, run.sources->parent->run));
    return branch;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}; remove it, and it will be made again", error.what()));
  }
}

bool record_densely(const options::RunSpec& spec, stats::StepRange steps, const Means& means) {
  const Folder& folder = means.settings.folder;
  const store::Reader complete(folder.run_file(spec));
  steps = {std::max(steps.begin, spec.options.branch_step),
           std::min(steps.end, complete.shape("loss").at(0))};
  const auto is_dense = [&](int64_t step) { return step >= steps.begin && step < steps.end; };
  if (std::ranges::count_if(complete.read<int64_t>("step"), is_dense) >= steps.size()) return true;

  const std::unique_ptr<train::Run> run = nearest_before(
      spec, steps.begin, {folder.checkpoint(spec), folder.earlier_checkpoint(spec)},
      {isa_to_repeat(complete, spec.options), means.budget, means.max_threads, {}, steps}, means);
  if (run == nullptr) return false;
  // A replay holds the final weights, which only the whole run gives.
  const int64_t end = spec.options.record.replay ? spec.options.training.steps + 1 : steps.end;
  constexpr double kWorthSaying = 10;  // seconds
  if (double(end - run->steps_done()) * complete.number("seconds_per_step") > kWorthSaying) {
    means.progress.tell(
        fmt::format("{}: repeating steps {} to {}, to record those around its onset", spec.name,
                    run->steps_done(), end - 1));
  }
  while (run->steps_done() < end && !run->finished()) {
    if (stop_requested()) return false;
    run->advance(means.threads(), stop_requested());
  }
  if (!has_repeated(*run, complete)) {
    means.progress.warn(spec.name +
                        ": does not repeat to the bit with this version and CPU, so the steps "
                        "around its onset are not recorded");
    return true;
  }
  run->take_later_steps(complete);
  folder.writing([&] {
    store::Writer file(folder.run_file(spec));
    run->write_results(file);
    for (const auto& [name, value] : complete.attributes()) file.attribute(name, value);
    file.commit();
  });
  return true;
}

}  // namespace depthscope::study
