#include "options/run_spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.hpp"
#include "base/precision.hpp"
#include "options/digest.hpp"
#include "options/study.hpp"

namespace depthscope::options {
namespace {

constexpr size_t kMostTagBytes = 80;
constexpr double kMostTensorValues = 2147483647;
constexpr double kMostRunValues = 1e15;

std::string without_spaces(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return text;
}

std::string default_of(const Option& option, const scheme::Definition& definition,
                       const RunOptions& so_far) {
  if (const auto own = definition.options.find(option.name); own != definition.options.end()) {
    return canonical(option.domain, own->second, definition.origin + ": " + option.name);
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

void check_size(double values, double most, const char* product) {
  if (values > most) {
    throw InputError(fmt::format("{} is {:.3g}, but may be at most {:.3g}", product, values, most));
  }
}

// Every size that the engine computes is a small multiple of one of these, so none overflows.
void check_sizes(const RunOptions& run) {
  const ModelOptions& model = run.model;
  const double blocks =
      model.depth + (model.arch == Arch::encoder_decoder ? model.encoder_depth : 0);
  const double tokens = static_cast<double>(run.data.batch) * run.data.seq;
  const double widest = std::max({model.width, model.ffn, run.data.vocab});
  const double logits =
      model.block_type == BlockType::ffn ? 0 : tokens * model.heads * run.data.seq;
  const double rows = run.training.steps + 1;
  check_size(tokens * widest, kMostTensorValues, "batch x seq x the largest of width, ffn, vocab");
  check_size(logits, kMostTensorValues, "batch x heads x seq x seq");
  check_size(model.width * widest, kMostTensorValues, "width x the largest of width, ffn, vocab");
  check_size(blocks * std::max({tokens * widest, logits, model.width * widest}), kMostRunValues,
             "depth x the largest tensor's size");
  if (run.record.replay) {
    check_size(rows * tokens * model.width, kMostRunValues,
               "with --replay, steps x batch x seq x width");
  }
}

void check_precision(const Resolved& run) {
  for (const Option& option : option_table()) {
    if (option.domain.type != Domain::Type::number || !run.changed.contains(option.name)) continue;
    const std::string& text = run.changed.at(option.name);
    const bool drawn = option.name == "init_std";  // weights are drawn in float32 in any precision
    const NumberRange range = number_range(drawn || run.options.precision == Precision::float32);
    if (range.holds(std::get<double>(value_of(option.domain, text)))) continue;
    throw InputError(fmt::format("--{} is {}, but {} holds nothing between 0 and {:.3g}",
                                 option.flag(), text, range.name, range.smallest));
  }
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
  return resolve(typed, sources.catalogue.find(typed.at("scheme")), sources.file_digests);
}

Resolved resolve(const Choices& typed, const scheme::Definition& definition,
                 const FileDigests& file_digests) {
  Resolved run;
  std::vector<std::pair<const Option*, bool>> given;  // and whether it differs from its default
  for (const Option& option : option_table()) {
    const std::string fallback = default_of(option, definition, run.options);
    const auto found = typed.find(option.name);
    const std::string& value = found == typed.end() ? fallback : found->second;
    store_value(option, value, run.options);
    run.values[option.name] = value;
    if (found != typed.end()) given.emplace_back(&option, value != fallback);
  }
  if (run.options.data.task == TaskName::text) {
    run.options.data.vocab = kTextVocab;
    run.values["vocab"] = std::to_string(kTextVocab);
    DataOptions& data = run.options.data;
    if (!data.data.empty()) data.data_hash = file_digests.at(data.data);
    if (!data.target_data.empty()) data.target_data_hash = file_digests.at(data.target_data);
  } else if (Choices rest = typed; rest.erase("data") + rest.erase("target_data") > 0) {
    // Files that are not read must not set the task's default.
    return resolve(rest, definition, file_digests);
  }
  for (const auto& [option, differs] : given) {
    if (option->has_effect && !option->has_effect(run.options)) continue;
    std::string value = typed.at(option->name);
    if (option->domain.type == Domain::Type::path) {
      value = std::filesystem::path(value).filename().string() + "#" + file_digests.at(value);
    }
    run.effective[option->name] = value;
    if (differs) run.changed[option->name] = value;
  }
  add_constants(typed, definition, run);
  if (run.options.model.block_type == BlockType::ffn) run.options.model.heads = 1;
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

void check_together(const Resolved& run) {
  const RunOptions& options = run.options;
  const ModelOptions& model = options.model;
  if (model.width % model.heads != 0) {
    throw InputError(fmt::format("--heads is {}, but must divide --width, which is {}", model.heads,
                                 model.width));
  }
  const bool attends = model.block_type == BlockType::transformer;
  if (attends && model.positions == Positions::rope && model.width / model.heads % 2 != 0) {
    throw InputError(
        fmt::format("--positions rope needs an even head size, but --width {} / --heads {} is {}",
                    model.width, model.heads, model.width / model.heads));
  }
  if (!attends && model.arch == Arch::encoder_decoder) {
    throw InputError(
        "--block-type ffn needs --arch decoder or encoder: without attention, a decoder cannot "
        "read its encoder");
  }
  check_sizes(options);
  check_precision(run);
}

std::string hash_of(const Choices& changed, const Sources& sources) {
  std::string text;
  for (auto [name, value] : changed) {
    if (name == "scheme" && !scheme::is_builtin(value)) {
      value = scheme::fingerprint(sources.catalogue.find(value));
    } else if (name == "data" || name == "target_data") {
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
    if (found == changed.end() || option.name == "scheme" || option.name == "seed") continue;
    if (option.domain.type == Domain::Type::count || option.domain.type == Domain::Type::number) {
      add(option.flag() + found->second);
    } else if (option.domain.type == Domain::Type::choice) {
      add(option.flag() + "-" + found->second);
    } else {
      add(option.name == "stats" ? found->second.substr(0, found->second.find('+'))
                                 : option.flag());
    }
  }
  for (const auto& [name, value] : changed) {
    if (!name.starts_with(kSetPrefix)) continue;
    add(name.substr(kSetPrefix.size()) + (plain(value) == value ? value : ""));
  }
  if (changed.contains("seed")) tags += "_seed" + changed.at("seed");
  std::string scheme = plain(changed.at("scheme")).substr(0, kMostTagBytes);
  scheme.erase(0, scheme.find_first_not_of(".-"));
  return (scheme.empty() ? "scheme" : scheme) + tags;
}

RunSpec with_value(RunSpec run, const std::string& option, const std::string& value) {
  run.typed[option] = run.given[option] = value;
  Resolved resolved = resolve(run.typed, *run.sources);
  check_together(resolved);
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
  constexpr int64_t kSteps = 1000;  // enough for every option to have its effect
  return hash_of(changed_with_steps(run, kSteps), *run.sources);
}

}  // namespace depthscope::options
