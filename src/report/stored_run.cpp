#include "report/stored_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/digest.hpp"
#include "options/stored_definition.hpp"
#include "options/study.hpp"
#include "report/given.hpp"
#include "stats/verdict.hpp"

namespace depthscope::report {
namespace {

// Other options of the model are refused with --pretrained, but a file of format 2 may have them.
std::string alterations_of(const options::Choices& changed, const options::Choices& derived) {
  if (!changed.contains("pretrained")) return "";
  std::vector<std::string> flags;
  for (const auto& [name, value] : changed) {
    const options::Option* const option = options::find_option(name);
    if (option == nullptr) {
      flags.push_back(fmt::format("--set {}={}", name.substr(options::kSetPrefix.size()), value));
    } else if (option->alters_model && (!derived.contains(name) || derived.at(name) != value)) {
      flags.push_back(fmt::format("--{} {}", option->flag(), value));
    }
  }
  return fmt::to_string(fmt::join(flags, " "));
}

}  // namespace

StoredRun read_stored_run(const store::Reader& file) {
  const std::string name = file.path().string();
  const scheme::Definition definition = options::stored_definition(file.text("definition"), name);
  options::Choices typed = read_given(file), derived = read_derived(file);
  options::FileDigests digests;
  for (options::Choices* choices : {&typed, &derived}) {
    for (auto& [key, value] : *choices) {
      const options::Option* option = options::find_option(key);
      if (option == nullptr) continue;
      value = canonical(option->domain, value, fmt::format("'{}' is damaged: {}", name, key));
      // A file is given as "name#digest", and that will do for its path.
      if (option->domain.names_files()) digests[{key, value}] = value.substr(value.rfind('#') + 1);
    }
  }
  const options::Resolved resolved = options::resolve(typed, definition, digests, derived);

  StoredRun run{resolved.changed,
                {},
                {},
                digest(scheme::fingerprint(definition)),
                scheme::is_builtin(file.text("scheme_id")) &&
                    options::is_outdated(definition, typed, resolved.options),
                !definition.streams || definition.streams->empty()};
  options::Choices chosen = resolved.changed;
  chosen["scheme"] = file.text("scheme_id");  // a study's own scheme may have a built-in name
  run.alterations = alterations_of(chosen, derived);
  if (!run.one_stream || file.attributes().contains("observed")) {
    // A file that does not say what it observed has watched x.
    const auto scheme = scheme::compile(definition);
    run.misses_head = file.attributes().contains("observed") ? !scheme->observation_gap().empty()
                                                             : scheme->observed() != "x";
  }
  for (const options::Option& option : options::option_table()) {
    const bool changed = run.changed.contains(option.name);
    if (changed) run.changed[option.name] = typed.at(option.name);
    const bool has_effect = option.has_effect == nullptr || option.has_effect(resolved.options);
    if (!has_effect) run.idle.insert(option.name);
    if (!changed && has_effect && (!option.follows.empty() || derived.contains(option.name))) {
      run.implied[option.name] = resolved.values.at(option.name);
    }
  }
  for (const auto& [constant, formula] : definition.let) {
    const std::string key = std::string(options::kSetPrefix) + constant;
    if (!run.changed.contains(key)) run.implied[key] = options::constant_as_given(formula.text);
  }
  return run;
}

std::string current_verdict(const store::Reader& file) {
  const std::string& stored = file.text("verdict");
  if (stored == "probe" || file.text("status") != "complete") return stored;
  if (file.integer("failure_step") >= 0) return stored;
  const std::vector<double> loss = file.read<double>("loss");
  return stats::verdict_of({loss, file.number("eval_loss"), file.number("baseline_loss"),
                            file.number("batch") * file.number("seq")});
}

std::string scheme_id(const store::Reader& file) {
  const std::string& id = file.text("scheme_id");
  if (!scheme::is_builtin(id)) return id;
  const StoredRun run = read_stored_run(file);
  return run.outdated ? id + "-" + run.definition : id;
}

store::Attribute stored_value(const store::Reader& file, const options::Option& option) {
  if (file.attributes().contains(option.name)) return file.attributes().at(option.name);
  if (option.follow == nullptr) return options::value_of(option.domain, option.fallback);
  RunOptions followed;
  for (const std::string& name : option.follows) {
    const options::Option& other = *options::find_option(name);
    const std::string text = std::visit([](const auto& value) { return fmt::to_string(value); },
                                        stored_value(file, other));
    if (text.empty()) continue;  // A data file that was not given has no name.
    const std::string origin = fmt::format("'{}' is damaged: {}", file.path().string(), name);
    options::store_value(other, canonical(other.domain, text, origin), followed);
  }
  return options::value_of(option.domain, option.follow(followed));
}

}  // namespace depthscope::report
