#include "options/run_spec.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "hub/locate.hpp"
#include "options/consistency.hpp"
#include "options/study.hpp"

namespace depthscope::options {
namespace {

constexpr size_t kMostTagBytes = 80, kMostModelBytes = 40;

std::string without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return text;
}

// The scheme's choice comes before the model's. Scheme and depth are part of every name, so their
// defaults never count.
std::string default_of(const Option& option, const scheme::Definition& definition,
                       const Choices& derived, const RunOptions& so_far) {
  if (const auto own = definition.options.find(option.name); own != definition.options.end()) {
    return canonical(option.domain, own->second, definition.origin + ": " + option.name);
  }
  if (derived.contains(option.name) && option.name != "scheme" && option.name != "depth") {
    return derived.at(option.name);
  }
  return option.follow ? option.follow(so_far) : option.fallback;
}

void add_constants(const Choices& typed, const scheme::Definition& definition, Resolved& run) {
  for (const auto& [constant, formula] : definition.let) {
    const auto replaced = typed.find(std::string(kSetPrefix) + constant);
    if (replaced == typed.end()) continue;
    const std::string value = without_spaces(replaced->second);
    run.effective[replaced->first] = value;
    if (value != constant_as_given(formula.text)) {
      run.changed[replaced->first] = value;
    }
  }
}

void set_sizes_of_task(Resolved& run) {
  DataOptions& data = run.options.data;
  const ModelOptions& model = run.options.model;
  if (data.reads_bytes()) data.vocab = kTextVocab;
  if (data.task == TaskName::compose) data.vocab = data.states + kComposedPermutations;
  if (data.task == TaskName::images) {
    const int64_t across = model.image_size / model.patch;
    data.seq = model.class_tokens() + across * across;
  }
  run.values["vocab"] = std::to_string(data.vocab);
  run.values["seq"] = std::to_string(data.seq);
}

// Keeps what is safe in a file name on any system and in any shell.
std::string plain(std::string text) {
  std::erase_if(text, [](unsigned char c) { return !std::isalnum(c) && c != '.' && c != '-'; });
  return text;
}

Choices changed_with_steps(const RunSpec& run, int64_t steps) {
  Choices typed = run.typed;
  typed["steps"] = std::to_string(steps);
  return resolve(typed, *run.sources).changed;
}

}  // namespace

Resolved resolve(const Choices& typed, const Sources& sources) {
  Resolved run = resolve(typed, sources.catalogue.find(typed.at("scheme")),
                         sources.inputs.digests(), sources.inputs.derived_options(typed));
  sources.inputs.attach(typed, run.options);
  return run;
}

Resolved resolve(const Choices& typed, const scheme::Definition& definition,
                 const FileDigests& file_digests, const Choices& derived) {
  Resolved run;
  run.derived = derived;
  std::vector<std::pair<const Option*, bool>> given;  // and whether it differs from its default
  for (const Option& option : option_table()) {
    const std::string fallback = default_of(option, definition, derived, run.options);
    const auto found = typed.find(option.name);
    const std::string& value = found == typed.end() ? fallback : found->second;
    store_value(option, value, run.options);
    run.values[option.name] = value;
    if (found != typed.end()) given.emplace_back(&option, value != fallback);
  }
  if (run.options.data.task == TaskName::text) {
    DataOptions& data = run.options.data;

    if (!data.data.empty()) data.data_hash = file_digests.at({"data", data.data});
    if (!data.target_data.empty()) {
      data.target_data_hash = file_digests.at({"target_data", data.target_data});
    }
  } else if (Choices rest = typed;
             rest.erase("data") + rest.erase("target_data") + rest.erase("tokens") > 0) {
    // Files that are not read must not set the task's default.
    return resolve(rest, definition, file_digests, derived);
  }
  if (Choices rest = typed; run.options.data.task != TaskName::images && rest.erase("images") > 0)
    return resolve(rest, definition, file_digests, derived);
  set_sizes_of_task(run);
  for (const auto& [option, differs] : given) {
    if (option->has_effect && !option->has_effect(run.options)) continue;
    std::string value = typed.at(option->name);
    if (option->domain.names_files()) {
      value = fmt::format("{}#{}", hub::short_name(value), file_digests.at({option->name, value}));
    }
    run.effective[option->name] = value;
    if (differs) run.changed[option->name] = value;
  }
  add_constants(typed, definition, run);
  if (!run.options.model.is_proxy()) run.values["proxy_width"] = "0";
  if (ModelOptions& model = run.options.model; model.block_type == BlockType::ffn) {
    model.heads = 1;
    model.head_size = model.kv_heads = 0;
  }
  if (ModelOptions& model = run.options.model; !model.has_other_mixer()) {
    model.mixer_heads = model.mixer_key_heads = model.mixer_head_size = model.mixer_value_size = 0;
  }
  return run;
}

std::string constant_as_given(const std::string& formula) {
  return canonical_constant(without_spaces(formula));
}

scheme::Replacements replacements_in(const Choices& choices) {
  scheme::Replacements replacements;
  for (const auto& [name, value] : choices) {
    if (name.starts_with(kSetPrefix)) replacements[name.substr(kSetPrefix.size())] = value;
  }
  return replacements;
}

std::string hash_of(const Choices& changed, const Sources& sources) {
  std::string text;
  for (auto [name, value] : changed) {
    if (name == "scheme" && sources.catalogue.is_own(value)) {
      value = scheme::fingerprint(sources.catalogue.find(value));
    } else if (const Option* option = find_option(name); option && option->domain.names_files()) {
      value.erase(0, value.rfind('#'));
    }
    text += fmt::format("{}={}\n", name, value);
  }
  return digest(text);
}

std::string readable_name(const Choices& changed) {
  std::string tags;
  const auto add = [&](const std::string& tag) {
    if (tags.size() + tag.size() < kMostTagBytes) tags += "_" + plain(tag);
  };
  for (const Option& option : option_table()) {
    const auto found = changed.find(option.name);
    if (found == changed.end() || option.name == "scheme" || option.name == "seed" ||
        option.name == "from" || option.name == "at")
      continue;
    if (option.domain.type == Domain::Type::count || option.domain.type == Domain::Type::number) {
      add(option.flag() + found->second);
    } else if (option.domain.type == Domain::Type::choice ||
               option.domain.type == Domain::Type::blocks) {
      add(option.flag() + "-" + found->second);
    } else if (option.name == "config" || option.name == "pretrained") {
      const std::string& model = found->second;
      add(option.flag() + "-" + model.substr(0, std::min(model.rfind('#'), kMostModelBytes)));
    } else {
      add(option.name == "stats" ? found->second.substr(0, found->second.find('+'))
                                 : option.flag());
    }
  }
  for (const auto& [name, value] : changed) {
    if (!name.starts_with(kSetPrefix)) continue;
    add(name.substr(kSetPrefix.size()) + (plain(value) == value ? value : ""));
  }
  if (changed.contains("from")) tags += "_at" + (changed.contains("at") ? changed.at("at") : "0");
  if (changed.contains("seed")) tags += "_seed" + changed.at("seed");
  std::string scheme = plain(changed.at("scheme")).substr(0, kMostTagBytes);
  scheme.erase(0, scheme.find_first_not_of(".-"));
  return (scheme.empty() ? "scheme" : scheme) + tags;
}

std::string title_of(const RunSpec& run) {
  std::vector<std::string> missing;
  for (const auto& [name, value] : run.given) {
    // A search varies the rate from one round to the next.
    const bool matters =
        run.sources->varying.contains(name) || name == "lr" || name == "proxy_width";
    if (!matters || name == "scheme" || name == "from") continue;
    const Option* const option = find_option(name);
    const std::string key = option ? option->flag() : name.substr(kSetPrefix.size());
    const std::string shown = value.substr(0, value.rfind('#'));
    const auto is_tag = [&](const std::string& tag) {
      return run.name.find("_" + tag + "_") != std::string::npos ||
             run.name.find("_" + tag + "-" + run.hash) != std::string::npos;
    };
    if (is_tag(key + shown) || is_tag(fmt::format("{}-{}", key, shown))) continue;
    missing.push_back(fmt::format("{}={}", key, shown));
  }
  return missing.empty() ? run.name : fmt::format("{} ({})", run.name, fmt::join(missing, " "));
}

RunSpec with_values(RunSpec run, const Choices& changes) {
  for (const auto& [option, value] : changes) {
    if (value == kDefault) {
      run.typed.erase(option);
    } else {
      run.typed[option] = run.given[option] = canonical(find_option(option)->domain, value, option);
    }
  }
  Resolved resolved = resolve(run.typed, *run.sources);
  std::erase_if(run.given,
                [&](const auto& given) { return !resolved.effective.contains(given.first); });
  check_together(resolved);
  check_sizes(resolved.options);
  resolved.options.model.scheme = run.options.model.scheme;
  run.options = resolved.options;
  run.hash = hash_of(resolved.changed, *run.sources);
  run.name = readable_name(resolved.changed) + "-" + run.hash;
  return run;
}

std::string name_with_steps(const RunSpec& run, int64_t steps) {
  const Choices changed = changed_with_steps(run, steps);
  return readable_name(changed) + "-" + hash_of(changed, *run.sources);
}

std::string lineage(const RunSpec& run) {
  return hash_of(changed_with_steps(run, kManySteps), *run.sources);
}

}  // namespace depthscope::options
