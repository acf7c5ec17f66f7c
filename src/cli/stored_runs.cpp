#include "cli/stored_runs.hpp"

#include <fmt/format.h>

#include <iostream>

#include "base/error.hpp"
#include "base/names.hpp"
#include "diagnosis/diagnosis.hpp"
#include "kernels/isa.hpp"
#include "options/model_axis.hpp"
#include "runs/corrections.hpp"
#include "store/folder.hpp"
#include "train/run.hpp"

namespace depthscope::cli {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<const options::Parent> parent_in(const fs::path& path, options::Study study) {
  if (study.top.axes.contains("from")) study = branch_studies(study, true).front();
  options::RunSpec run = options::expand(study).runs.front();
  require_same_files(path, run.sources->inputs.digests());
  if (const std::string notice = runs::corrected_since(store::Reader(path), run); !notice.empty()) {
    throw InputError(notice + ", so its steps cannot be repeated for a branch");
  }
  return std::make_shared<options::Parent>(options::Parent{path, std::move(run)});
}

// A folder stands for its runs that are no branches, and under `onset` for those that have one.
std::vector<fs::path> parent_files(const options::Axis& from, bool needs_onset) {
  std::vector<fs::path> files;
  for (const fs::path given : from.values) {
    if (!exists(given)) {
      throw InputError(fmt::format("{}: there is no run file '{}'", from.origin, given.string()));
    }
    std::vector<fs::path> found = store::run_files({given});
    if (is_directory(given)) {
      std::erase_if(found, [&](const fs::path& file) {
        return !runs::read_header(store::Reader(file)).text("from").empty() ||
               (needs_onset && !onset_step(file));
      });
    }
    if (found.empty()) {
      throw InputError(fmt::format("{}: '{}' has no run that {}", from.origin, given.string(),
                                   needs_onset ? "has an onset and is no branch itself; name a "
                                                 "run file, or a step with --at"
                                               : "is no branch itself; name a run file"));
    }
    for (const fs::path& file : found) files.push_back(absolute(file).lexically_normal());
  }
  return files;
}

std::string step_of(const std::string& at, const std::string& origin,
                    const options::Parent& parent) {
  const int64_t first = parent.run.options.branch_step;
  if (at == options::kOnset || at == options::kDefault) {
    if (const std::optional<int64_t> onset = onset_step(parent.file)) {
      return std::to_string(std::max(stats::shortly_before(*onset), first));
    }
    throw InputError(fmt::format(
        "'{}' has no onset, since it is not unstable and did not die in training; give a step, "
        "as in --at 0",
        parent.file.string()));
  }
  const int64_t failure = store::Reader(parent.file).integer("failure_step");
  const int64_t last = failure >= 0 ? failure : parent.run.options.training.steps;
  if (std::stoll(at) > last) {
    throw InputError(fmt::format("{} is {}, but '{}' {} at step {}", origin, at,
                                 parent.file.string(), failure >= 0 ? "overflowed" : "ends", last));
  }
  if (std::stoll(at) < first) {
    throw InputError(fmt::format(
        "{} is {}, but '{}' is a branch that begins at step {}; branch from its parent instead",
        origin, at, parent.file.string(), first));
  }
  return at;
}

// A replay is of a whole run, and a scheme's constants go with that scheme.
void inherit(options::Study& branch, options::Study parent) {
  options::Axes& axes = parent.top.axes;
  options::make_way_for_model(axes, branch.top.axes);
  const auto scheme = branch.top.axes.find("scheme");
  const bool keeps_scheme =
      scheme == branch.top.axes.end() ||
      std::ranges::count(scheme->second.values, axes["scheme"].values.at(0)) > 0;
  std::erase_if(axes, [&](const auto& axis) {
    return axis.first == "replay" || (!keeps_scheme && axis.first.starts_with(options::kSetPrefix));
  });
  branch.top.axes.merge(axes);
  for (scheme::Definition& own : parent.definitions) {
    if (std::ranges::count(branch.definitions, own.name, &scheme::Definition::name) == 0)
      branch.definitions.push_back(std::move(own));
  }
  branch.settings.merge(parent.settings);
}

}  // namespace

void note(const std::string& text) { std::cerr << "depthscope: " << text << "\n"; }

std::optional<int64_t> onset_step(const fs::path& file) {
  const diagnosis::Symptoms symptoms = diagnosis::read_symptoms(runs::Recording(file));
  const std::optional<diagnosis::Onset> onset = diagnose(symptoms).onset;
  return onset ? std::optional(onset->step) : std::nullopt;
}

options::Study study_of_run_file(const fs::path& path, bool keeps_scheme) {
  const store::Reader file(path);
  if (!file.attributes().contains("study")) {
    throw InputError(
        fmt::format("'{}' was watched or written by another program, so it cannot be repeated",
                    file.path().string()));
  }
  options::Study study = options::parse_study(file.text("study"), path);
  for (const options::Option& option : options::option_table()) {
    if (option.preset.empty() || study.top.axes.contains(option.name)) continue;
    study.top.axes[option.name] = {option.name, {option.fallback}};  // the run had no preset
  }
  // A branch and its parent may have been moved together.
  if (const auto from = study.top.axes.find("from"); from != study.top.axes.end()) {
    std::string& parent = from->second.values.at(0);
    const fs::path beside = absolute(path).parent_path() / fs::path(parent).filename();
    if (exists(beside)) parent = beside.string();
  }
  if (keeps_scheme && runs::read_header(file).number("outdated") > 0) {
    note(
        fmt::format("'{}' was made with a different definition of the scheme {}, so this will not "
                    "be the same run; the file's attribute `definition` holds the old one",
                    path.string(), file.text("scheme")));
  }
  if (kernels::has_isa(file.text("isa"))) {
    study.settings["isa"] = {path.string(), file.text("isa")};
  } else {
    note(
        fmt::format("this CPU does not support the run's instruction set (--isa {}), so the last "
                    "digits of the results may differ",
                    file.text("isa")));
  }
  return study;
}

void require_same_files(const fs::path& path, const options::FileDigests& digests,
                        const std::set<std::string>& given) {
  const store::Reader file(path);
  for (const auto& [named, digest] : digests) {
    const auto& [option, value] = named;
    if (given.contains(option) || !file.attributes().contains(option)) continue;
    if (file.text(option) != value || file.text(option + "_hash") == digest) continue;
    throw InputError(fmt::format(
        "'{}' has changed since '{}' was made; to use the changed file, give --{} again", value,
        file.path().string(), folded(option)));
  }
}

std::vector<options::Study> branch_studies(const options::Study& study, bool is_whole) {
  const options::Axis& from = study.top.axes.at("from");
  const auto typed = study.top.axes.find("at");
  const options::Axis at = typed != study.top.axes.end()
                               ? typed->second
                               : options::Axis{"--at", {std::string(options::kOnset)}};
  std::vector<options::Study> studies;
  for (const fs::path& file :
       parent_files(from, std::ranges::count(at.values, options::kOnset) > 0)) {
    options::Study& branch = studies.emplace_back(study);
    const options::Study stored = study_of_run_file(file);
    branch.parent = parent_in(file, stored);
    branch.top.axes["from"].values = {file.string()};
    options::Axis& steps = branch.top.axes["at"] = at;
    for (std::string& step : steps.values) step = step_of(step, at.origin, *branch.parent);
    if (!is_whole) inherit(branch, stored);
    branch.settings.try_emplace("out", options::Setting{from.origin, file.parent_path().string()});
  }
  return studies;
}

void check_branch(const options::RunSpec& branch) {
  const options::Parent& parent = *branch.sources->parent;
  if (branch.options.branch_step == 0) return;  // It draws its own weights.
  const std::string reason = train::why_weights_do_not_fit(parent.run.options, branch.options);
  if (reason.empty()) return;
  throw InputError(fmt::format(
      "a branch with {} cannot take the weights of '{}': {}. With --at 0 it starts from new ones",
      options::changes_of(branch), parent.file.string(), reason));
}

}  // namespace depthscope::cli
