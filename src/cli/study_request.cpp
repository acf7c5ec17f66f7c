#include "cli/study_request.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/names.hpp"
#include "cli/stored_runs.hpp"
#include "cli/study_flags.hpp"
#include "kernels/isa.hpp"
#include "options/grid.hpp"
#include "study/job.hpp"
#include "study/run_study.hpp"
#include "study/system_files.hpp"

namespace depthscope::cli {
namespace {

namespace fs = std::filesystem;
using Type = options::Domain::Type;

constexpr double kMostThreads = 1024;

options::Axes axes_of_flags(const Arguments& arguments) {
  options::Axes axes;
  for (const auto& [flag, typed] : arguments.flags) {
    const options::Option* option = options::find_option(flag);
    if (option && option->domain.names_files()) {
      std::error_code ignored;  // a file's name may hold a comma
      const bool one_file = fs::exists(typed.front(), ignored);
      options::add_axis(axes, flag, one_file ? typed : arguments.list(flag), "--" + flag);
    } else if (option || flag == "alpha" || flag == "beta") {
      options::add_axis(axes, flag, typed, "--" + flag);
    } else if (flag == "set") {
      for (const std::string& constants : typed) options::add_constants(axes, constants);
    }
  }
  return axes;
}

bool repeats_a_run(const Arguments& arguments) {
  return !arguments.positional.empty() &&
         folded(fs::path(arguments.positional.front()).extension().string()) == ".h5";
}

// The shell gives a flag the first file that matches a pattern, and leaves the others standing.
void refuse_glob(const Arguments& arguments) {
  const fs::path stray = arguments.positional.back();
  if (arguments.has("from") && folded(stray.extension().string()) == ".h5") {
    throw InputError(
        fmt::format("--from got '{}', and '{}' follows it, as from a pattern with *. Name one run "
                    "file, several with commas between them, or their folder",
                    arguments.flags.at("from").front(), stray.string()));
  }
  for (const char* flag : {"data", "target-data", "tokens", "images"}) {
    if (!arguments.has(flag)) continue;
    const fs::path given = arguments.flags.at(flag).front();
    const bool is_alike = given.extension() == stray.extension() &&
                          (stray.has_extension() || given.parent_path() == stray.parent_path());
    if (!is_alike || folded(stray.extension().string()) == ".toml") continue;
    throw InputError(
        fmt::format("--{} got '{}', and '{}' follows it, as from a pattern with *. To read several "
                    "files as one "
                    "corpus, give their folder; for a run on each, separate them with commas",
                    flag, given.string(), stray.string()));
  }
}

options::Study study_of(const Arguments& arguments) {
  if (arguments.positional.empty()) return {};
  refuse_glob(arguments);
  if (arguments.positional.size() > 1) {
    throw InputError(
        fmt::format("expected one study file, but got '{}' and '{}'; write a list with commas and "
                    "no spaces, as in --depth 10,100",
                    arguments.positional[0], arguments.positional[1]));
  }
  const fs::path path = arguments.positional.front();
  if (repeats_a_run(arguments)) return study_of_run_file(path, !arguments.has("scheme"));
  return read_study_file(path);
}

// A flag's definition replaces the study file's of the same name.
void add_definitions(const Arguments& arguments, options::Study& study) {
  if (!arguments.has("define")) return;
  for (const std::string& typed : arguments.flags.at("define")) {
    for (scheme::Definition& added :
         options::parse_study("define." + typed, "--define").definitions) {
      std::erase_if(study.definitions, [&](const auto& old) { return old.name == added.name; });
      study.definitions.push_back(std::move(added));
    }
  }
}

bool has_branches(const options::Study& study, bool is_adjusted) {
  for (const options::Variant& variant : study.variants) {
    for (const char* key : {"from", "at"}) {
      if (!variant.axes.contains(key)) continue;
      throw InputError(variant.axes.at(key).origin +
                       " must be at the top of the study, not in a variant");
    }
  }
  const options::Axes& axes = study.top.axes;
  if (axes.contains("at") && !axes.contains("from")) {
    throw InputError(axes.at("at").origin + " needs --from, which names the run to branch from");
  }
  if (axes.contains("from") && is_adjusted) {
    throw InputError(axes.at("from").origin + " makes a branch, which only `run` and `plan` take");
  }
  return axes.contains("from");
}

// Two files may hold the same parent.
options::Grid grid_of(const std::vector<options::Study>& studies) {
  options::Grid all = options::expand(studies.front());
  std::set<std::string> parents;
  for (const options::Study& study : studies) {
    if (study.parent == nullptr || !parents.insert(study.parent->run.hash).second ||
        parents.size() == 1)
      continue;
    options::Grid more = options::expand(study);
    std::ranges::move(more.runs, std::back_inserter(all.runs));
    std::ranges::move(more.repeats, std::back_inserter(all.repeats));
    std::ranges::copy_if(more.notes, std::back_inserter(all.notes), [&](const std::string& text) {
      return std::ranges::count(all.notes, text) == 0;
    });
    if (all.runs.size() > options::kMaxRuns) {
      throw InputError(
          fmt::format("--from makes more than {} runs, which is the limit", options::kMaxRuns));
    }
  }
  return all;
}

bool is_on(const options::Setting& given) {
  const options::Domain domain{.type = Type::choice, .choices = {"off", "on"}};
  return given.text.empty() || options::canonical(domain, given.text, given.origin) == "on";
}

void read_shard(const options::Setting& given, study::Settings& settings) {
  const size_t slash = given.text.find('/');
  if (slash == std::string::npos) {
    throw InputError(
        fmt::format("{} is '{}', but must be I/N, such as 0/4", given.origin, given.text));
  }
  const std::string origin = fmt::format("{} {}: ", given.origin, given.text);
  settings.shards =
      number_of<int64_t>({origin + "N", given.text.substr(slash + 1)}, 1, options::kMaxRuns);
  settings.shard =
      number_of<int64_t>({origin + "I", given.text.substr(0, slash)}, 0, settings.shards - 1);
}

// OpenMP counts the processors of the affinity mask, and knows nothing of a container's quota.
int default_threads() {
  const int64_t processors = omp_get_max_threads();
  if (std::getenv("OMP_NUM_THREADS") != nullptr) return static_cast<int>(processors);
  return static_cast<int>(
      std::min(processors, study::cgroup_limits().processors.value_or(processors)));
}

study::Settings settings_of(std::map<std::string, options::Setting> typed,
                            const Arguments& arguments) {
  for (const std::string& name : setting_names()) {
    if (arguments.has(name)) typed[name] = {"--" + name, arguments.value(name)};
  }
  const fs::path file = arguments.positional.empty() ? "study" : arguments.positional.front();
  const std::vector<std::string> isas = kernels::isa_names();
  study::Settings settings{study::Folder("results" / file.stem())};
  settings.threads = default_threads();
  settings.isa = isas.front();
  for (const auto& [name, given] : typed) {
    if (name == "out") {
      settings.folder = study::Folder(options::canonical({Type::path}, given.text, given.origin));
    }
    if (name == "threads") settings.threads = number_of<int64_t>(given, 1, kMostThreads);
    if (name == "memory") settings.memory = study::parse_size(given.text, given.origin);
    if (name == "shard") read_shard(given, settings);
    if (name == "checkpoint-every") settings.checkpoint_seconds = number_of<double>(given, 0, 1e9);
    if (name == "keep-state") settings.keep_state = is_on(given);
    if (name == "require-progress") settings.require_progress = is_on(given);
    if (name == "isa") settings.isa = isas[one_of(given.origin, given.text, isas)];
    if (name == "quiet") settings.quiet = is_on(given);
    if (name == "progress")
      settings.json_progress = one_of(given.origin, given.text, {"text", "json"}) == 1;
  }
  return settings;
}

}  // namespace

options::Study read_study_file(const fs::path& path) {
  return options::read_study(path, setting_names());
}

StudyRequest study_request(const Arguments& arguments,
                           const std::function<void(options::Study&)>& adjust) {
  options::Study study = study_of(arguments);
  add_definitions(arguments, study);
  if (arguments.has("variant")) options::select_variants(study, arguments.flags.at("variant"));
  if (arguments.has("label")) {
    study.top.label = options::checked_label(arguments.value("label"), "--label");
    if (!study.variants.empty() &&
        std::ranges::count(study.variants, "", &options::Variant::label) == 0) {
      note("--label is ignored, because variants have their own labels");
    }
  }
  const options::Axes flags = axes_of_flags(arguments);
  options::apply_flags(study, flags);
  const bool branches = has_branches(study, adjust != nullptr);
  if (adjust) adjust(study);
  const std::vector<options::Study> studies =
      branches ? branch_studies(study, repeats_a_run(arguments)) : std::vector{study};
  const study::Settings settings = settings_of(studies.front().settings, arguments);
  options::Grid grid = grid_of(studies);
  if (repeats_a_run(arguments)) {
    std::set<std::string> given;
    for (const auto& flag : flags) given.insert(flag.first);
    require_same_files(arguments.positional.front(), grid.runs.front().sources->inputs.digests(),
                       given);
  }
  for (const std::string& text : grid.notes) note(text);
  for (const std::string& text : study::check_data_sets(grid.runs)) note(text);
  const study::MemoryLimit memory =
      study::memory_limit(settings.memory, settings.threads, grid.runs.size());
  for (const options::RunSpec& run : grid.runs) {
    if (study.is_to_be_run) study::require_room_to_plan(run, memory);
    if (run.options.is_branch) check_branch(run);
  }
  return {std::move(grid.runs), std::move(grid.repeats), settings, memory};
}

}  // namespace depthscope::cli
