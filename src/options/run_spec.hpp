// One run of a study: its options, and what names it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "options/inputs.hpp"
#include "options/option.hpp"
#include "scheme/catalogue.hpp"

namespace depthscope::options {

// Enough for every option to have its effect. It is part of a checkpoint's lineage, so it is
// frozen.
inline constexpr int64_t kManySteps = 1000;

struct Parent;

// What runs have in common.
struct Sources {
  scheme::Catalogue catalogue;
  Inputs inputs = {};
  std::set<std::string> varying = {};              // the options in which they differ
  std::shared_ptr<const Parent> parent = nullptr;  // if they are branches
};

struct RunSpec {
  std::shared_ptr<const Sources> sources;
  std::string label;  // empty if none was given
  Choices typed;      // as given; scheme and depth always
  Choices given;      // the attribute of that name
  RunOptions options;
  std::string hash;
  std::string name;  // the file's stem
};

struct Parent {
  std::filesystem::path file;
  RunSpec run;
};

// `typed` with every default filled in.
struct Resolved {
  RunOptions options;  // without its scheme
  Choices values;      // of every option
  Choices effective;   // the typed options that change the run
  Choices changed;     // those of them that differ from their defaults: what the hash covers
  Choices derived;     // the defaults that its files gave it
};

// The files of `typed` must be loaded in `sources`.
Resolved resolve(const Choices& typed, const Sources& sources);
Resolved resolve(const Choices& typed, const scheme::Definition& definition,
                 const FileDigests& file_digests, const Choices& derived);

// A scheme's own formula for a constant, spelt as it is in `changed` if --set gives it.
std::string constant_as_given(const std::string& formula);

// The constants among the choices, without "set.".
scheme::Replacements replacements_in(const Choices& choices);

std::string hash_of(const Choices& changed, const Sources& sources);

// "deepnorm_depth100_steps60_lr0.001_seed1"
std::string readable_name(const Choices& changed);

// The options in which these differ. `run_of` gives the RunSpec of each.
template <class Range, class RunOf = std::identity>
std::set<std::string> varying_options(const Range& all, RunOf run_of = {}) {
  std::map<Choices::value_type, size_t> uses;
  for (const auto& one : all) {
    for (const auto& choice : run_of(one).given) ++uses[choice];
  }
  std::set<std::string> varying;
  for (const auto& [choice, count] : uses) {
    if (count < all.size()) varying.insert(choice.first);
  }
  return varying;
}

// The name, and whatever tells the run apart but found no room in it: "NAME (lr=0.001)".
std::string title_of(const RunSpec& run);

// The run with other values of some options, where kDefault takes one away. They name no scheme and
// no new file. Throws an InputError if that run cannot be.
RunSpec with_values(RunSpec run, const Choices& changes);
inline RunSpec with_value(RunSpec run, const std::string& option, const std::string& value) {
  return with_values(std::move(run), {{option, value}});
}

// The name that the run would have with another number of steps.
std::string name_with_steps(const RunSpec& run, int64_t steps);

// Equal for runs that differ in `steps` alone.
std::string lineage(const RunSpec& run);

// The flags by which a branch trains otherwise than its parent: "--lr 0.001 --clip 1".
std::string changes_of(const RunSpec& branch);

// Every attribute of the run's file that follows from its options.
std::map<std::string, Value> attributes(const RunSpec& run);

}  // namespace depthscope::options
