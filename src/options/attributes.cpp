// What a run file says about its options.
#include "base/brief.hpp"
#include "base/digest.hpp"
#include "base/json.hpp"
#include "options/run_spec.hpp"
#include "options/statement.hpp"
#include "options/study.hpp"

namespace depthscope::options {
namespace {

std::string study_text(const RunSpec& run, const scheme::Definition& definition) {
  std::string text = run.label.empty() ? "" : "label = " + scheme::toml_string(run.label) + "\n";
  for (const Option& option : option_table()) {
    const auto typed = run.typed.find(option.name);
    if (typed == run.typed.end()) continue;
    const bool is_text =
        typed->second == option.domain.word_for_zero ||
        std::holds_alternative<std::string>(value_of(option.domain, typed->second));
    text +=
        option.name + " = " + (is_text ? scheme::toml_string(typed->second) : typed->second) + "\n";
  }
  for (const auto& constant : definition.let) {
    const auto typed = run.typed.find(std::string(kSetPrefix) + constant.first);
    if (typed != run.typed.end())
      text += typed->first + " = " + scheme::toml_string(typed->second) + "\n";
  }
  return run.sources->catalogue.is_own(definition.name) ? text + "\n" + scheme::to_toml(definition)
                                                        : text;
}

}  // namespace

std::string changes_of(const RunSpec& branch) {
  const RunSpec& parent = branch.sources->parent->run;
  const auto setting_of = [](const RunSpec& run) {
    const scheme::Definition& definition = run.sources->catalogue.find(run.typed.at("scheme"));
    Choices setting = setting_in(resolve(run.typed, *run.sources), definition);
    setting["scheme"] += "#" + scheme::fingerprint(definition);
    return setting;
  };
  const Choices before = setting_of(parent);
  std::vector<std::string> flags;
  const auto add = [&](const Choices::value_type& now) {
    const auto& [name, value] = now;
    const bool is_as_typed =
        branch.typed.contains(name) == parent.typed.contains(name) &&
        (!branch.typed.contains(name) || branch.typed.at(name) == parent.typed.at(name));
    if ((before.contains(name) && before.at(name) == value) || (is_as_typed && name != "scheme"))
      return;
    flags.push_back(as_flag(name, name == "scheme" ? branch.typed.at(name) : value));
  };
  const Choices after = setting_of(branch);
  for (const Option& option : option_table()) {
    if (option.name == "from") break;  // What follows it only concerns the record.
    if (const auto now = after.find(option.name); now != after.end()) add(*now);
  }
  for (const auto& now : after) {
    if (now.first.starts_with(kSetPrefix)) add(now);
  }
  return joined(flags);
}

std::map<std::string, Value> attributes(const RunSpec& run) {
  const scheme::Definition& definition = run.sources->catalogue.find(run.typed.at("scheme"));
  const Resolved resolved = resolve(run.typed, *run.sources);
  std::map<std::string, Value> result = statement(resolved, definition, *run.options.model.scheme);
  for (const Option& option : option_table()) {
    const std::string& value = resolved.values.at(option.name);
    result[option.name] = value_of(option.domain, value);
    if (option.domain.names_files()) {
      result[option.name + "_hash"] =
          value.empty() ? "" : run.sources->inputs.digests().at({option.name, value});
    }
  }
  result["remarks"] = run.sources->inputs.remarks_on(run.typed);
  if (run.options.is_branch) result["changes"] = changes_of(run);
  result["run"] = run.name;
  result["hash"] = run.hash;
  result["label"] = run.label.empty() ? definition.name : run.label;
  result["given"] = to_json(run.given);
  result["derived"] = to_json(resolved.derived);
  result["study"] = study_text(run, definition);
  result["definition"] = scheme::to_toml(definition);
  result["scheme_id"] = run.sources->catalogue.is_own(definition.name)
                            ? definition.name + "-" + digest(scheme::fingerprint(definition))
                            : definition.name;
  return result;
}

}  // namespace depthscope::options
