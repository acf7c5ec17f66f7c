#include "runs/upgrade.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "options/statement.hpp"
#include "options/stored_definition.hpp"
#include "stats/milestones.hpp"

namespace depthscope::runs {
namespace {

options::Choices choices_in(const store::Reader& file, const char* attribute) {
  try {
    const bool is_there = file.attributes().contains(attribute);
    return strings_from_json(is_there ? file.text(attribute) : "{}");
  } catch (const std::invalid_argument& error) {
    throw InputError(fmt::format("'{}' is damaged: '{}' is not JSON ({})", file.path().string(),
                                 attribute, error.what()));
  }
}

// Resolves the flags that made the run again. An option that is newer takes its frozen value.
void replay(const store::Reader& file, const scheme::Definition& definition, Header& header) {
  options::Choices typed = choices_in(file, "given"), derived = choices_in(file, "derived");
  options::FileDigests digests;
  for (options::Choices* choices : {&typed, &derived}) {
    for (auto& [key, value] : *choices) {
      const options::Option* option = options::find_option(key);
      if (option == nullptr) continue;
      value = canonical(option->domain, value,
                        fmt::format("'{}' is damaged: {}", file.path().string(), key));
      // A file is given as "name#digest", and that will do for its path.
      if (option->domain.names_files()) digests[{key, value}] = value.substr(value.rfind('#') + 1);
    }
  }
  if (!typed.contains("scheme") || !typed.contains("depth")) {
    throw InputError(fmt::format("'{}' is damaged: it has no setting", file.path().string()));
  }
  options::Resolved resolved = options::resolve(typed, definition, digests, derived);
  for (const auto& [file_option, hash] : digests) {
    if (resolved.changed.contains(file_option.first) && typed.contains(file_option.first)) {
      resolved.changed[file_option.first] = typed.at(file_option.first);
    }
  }
  const auto compiled = scheme::compile(definition);
  header.attributes.merge(options::statement(resolved, definition, *compiled));
  // A file that does not say what it observed has watched x.
  if (!header.attributes.contains("observed")) {
    header.attributes["misses_head"] = int64_t{compiled->observed() != "x"};
  }
  for (const options::Option& option : options::option_table()) {
    header.attributes.try_emplace(
        option.name, options::value_of(option.domain, resolved.values.at(option.name)));
  }
  header.attributes["definition_hash"] = digest(scheme::fingerprint(definition));
  if (scheme::is_builtin(header.text("scheme_id")) &&
      options::is_outdated(definition, typed, resolved.options)) {
    header.attributes["outdated"] = int64_t{1};
    header.corrections.push_back(
        "The definition of a built-in scheme has been corrected since {} used it.");
  }
}

}  // namespace

void upgrade(const store::Reader& file, Header& header) {
  if (!header.attributes.contains("given")) return;  // another program wrote it
  const scheme::Definition definition =
      options::stored_definition(file.text("definition"), file.path().string());
  const bool is_current =
      header.attributes.contains("setting") &&
      (!scheme::is_builtin(header.text("scheme_id")) || options::is_as_built_in(definition)) &&
      std::ranges::all_of(options::option_table(), [&](const options::Option& option) {
        return header.attributes.contains(option.name);
      });
  if (!is_current) replay(file, definition, header);
  if (header.number("format_version") >= 3) return;
  if (header.number("mup_base_width") > 0) {
    header.corrections.push_back("The rules of muP have been corrected since {} used them.");
  }
  const bool has_enough = file.has("probe_loss") && file.has("update_ratio") &&
                          file.has("attention_max_logit") &&
                          (file.has("head_token_similarity") || file.has("token_similarity"));
  if (!has_enough && header.number("steps") > 0) {
    header.attributes["lacks_vitals"] = int64_t{1};
    header.corrections.push_back(
        "An earlier version recorded too little for a full diagnosis of {}.");
  }
}

void complete_vitals(const Recording& recording, std::vector<stats::Vitals>& vitals) {
  int64_t previous = -1;
  for (const int64_t step : recording.steps()) {
    const bool is_milestone = stats::passes_milestone(std::exchange(previous, step), step) ||
                              step == recording.steps().back() || recording.header().is_watched();
    if (step < 0 || step >= std::ssize(vitals) || !std::isnan(vitals[step].stream_variance))
      continue;
    std::vector<double> values, scratch;
    const auto row = [&](std::string_view stat) {
      values = recording.row(std::string(stat), step);
      if (stat == "head_token_similarity" && values.empty()) {
        values = recording.row("head_input_similarity", step);  // of a watched training batch
      }
      // Format 1 lacks the head's own statistic. With one stream, the last sublayer stands in.
      if (stat == "head_token_similarity" && (values.empty() || std::isnan(values.back())) &&
          !(recording.header().number("second_stream") > 0)) {
        values = recording.row("token_similarity", step);
      }
      return std::span<const double>(values);
    };
    const stats::Vitals recorded = stats::vitals_of(recording.stacks(), row, is_milestone, scratch);
    for (const stats::Vital& vital : stats::kVitals) {
      if (std::isnan(vitals[step].*vital.field)) vitals[step].*vital.field = recorded.*vital.field;
    }
  }
}

void track_departures(const Recording& recording, std::vector<stats::Vitals>& vitals) {
  const double proxy_width = recording.header().number("proxy_width");
  stats::DepartureTracker tracker(
      recording.stacks(), std::ssize(recording.labels("matrix")),
      proxy_width > 0 ? proxy_width : recording.header().number("width"));
  std::optional<int64_t> previous;
  std::vector<double> values;
  for (const int64_t step : recording.steps()) {
    if (step < 0 || step >= std::ssize(vitals)) continue;
    const auto row = [&](std::string_view stat) {
      return std::span<const double>(values = recording.whole_row(std::string(stat), step));
    };
    vitals[step].track(tracker, row, step - previous.value_or(step));
    previous = step;
  }
}

}  // namespace depthscope::runs
