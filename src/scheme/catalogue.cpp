#include "scheme/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/names.hpp"

namespace depthscope::scheme {
namespace {

using Definitions = std::map<std::string, Definition>;

// The files of catalogue/, one after another.
constexpr std::string_view kBuiltinText =
#include "catalogue.inc"
    ;

// Built-in definitions have no base, so that each can be read and pasted by itself. An entry that
// has one is only another name for it.
const Definitions& builtins() {
  static const Definitions definitions = [] {
    Definitions result;
    for (Definition& definition : parse_definitions(kBuiltinText, "catalogue")) {
      for (auto& constant : definition.let) constant.second.origin = "built in";
      for (auto& learned : definition.learn) {
        for (auto& formula : learned.second.formulas) formula.second.origin = "built in";
        for (Formula& size : learned.second.sizes) size.origin = "built in";
      }
      for (auto& formula : definition.formulas) formula.second.origin = "built in";
      result[definition.name] = definition;
    }
    return result;
  }();
  return definitions;
}

const Definition& builtin_definition(const std::string& name) {
  const Definition& entry = builtins().at(name);
  return entry.base.empty() ? entry : builtins().at(entry.base);
}

[[noreturn]] void refuse(const Definition& definition, std::string_view cause) {
  throw InputError(fmt::format("{}: define.{}: {}", definition.origin, definition.name, cause));
}

// The names that papers use are often a letter or two from another network's: Peri-LN, Pre-LN.
std::string suggest_scheme(std::string_view name, const std::vector<std::string>& known) {
  static const Synonyms synonyms{
      {"peri-norm sandwich-ln sandwich-norm gemma2 gemma3", "sandwich"},
      {"pre pre-norm pre-layernorm norm-first normalize-before llama", "pre-ln"},
      {"post post-norm post-layernorm vanilla bert", "post-ln"},
      {"deepnet", "deepnorm"},
      {"magneto sub-norm", "sub-ln"},
      {"cait", "layerscale"},
      {"lns layernorm-scaling", "ln-scaling"},
      {"residual resi-dual", "residual-dual"},
      {"reordered-norm res-post-norm", "olmo2"}};
  return did_you_mean(name, known, synonyms);
}

// Resolves `start` and the chain of its bases in place, so that each is resolved once.
void resolve(Definition& start, Definitions& own, const std::vector<std::string>& names) {
  std::vector<Definition*> chain{&start};
  std::set<std::string> seen{start.name};
  // A definition that shadows a built-in scheme may have that scheme as its base.
  const auto has_own_base = [&](const Definition& child) {
    return own.contains(child.base) && !(child.base == child.name && is_builtin(child.name));
  };
  while (has_own_base(*chain.back())) {
    const Definition& child = *chain.back();
    if (!seen.insert(child.base).second) {
      refuse(child, fmt::format("base '{}' leads back to this definition", child.base));
    }
    chain.push_back(&own.at(child.base));
  }
  Definition& root = *chain.back();
  if (!root.base.empty()) {
    if (!is_builtin(root.base)) {
      refuse(root, fmt::format("unknown base '{}'{}", root.base, suggest_scheme(root.base, names)));
    }
    root = inherit(root, builtin_definition(root.base));
  }
  for (size_t i = chain.size() - 1; i > 0; --i) *chain[i - 1] = inherit(*chain[i - 1], *chain[i]);
}

}  // namespace

const std::vector<std::string>& builtin_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> result{"post-ln", "pre-ln", "deepnorm", "deepnorm-skip"};
    for (const auto& entry : builtins()) {
      if (entry.second.base.empty() && std::ranges::count(result, entry.first) == 0)
        result.push_back(entry.first);
    }
    return result;
  }();
  return names;
}

std::vector<std::string> other_names(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& entry : builtins()) {
    if (entry.second.base == name) names.push_back(entry.first);
  }
  return names;
}

bool is_builtin(std::string_view name) { return builtins().contains(folded(name)); }

Catalogue::Catalogue(const std::vector<Definition>& own) : names_(builtin_names()) {
  constexpr size_t kMaxDefinitions = 1000;
  if (own.size() > kMaxDefinitions) {
    refuse(own.back(), fmt::format("a study defines at most {} schemes", kMaxDefinitions));
  }
  for (const Definition& definition : own) {
    if (definition.name == "all") {
      refuse(definition, "this name means every scheme; choose another");
    }
    if (!own_.emplace(definition.name, definition).second) {
      refuse(definition, "is defined twice; case, '-' and '_' do not tell names apart");
    }
    if (std::ranges::count(builtin_names(), definition.name) == 0)
      names_.push_back(definition.name);
  }
  for (auto& entry : own_) {
    resolve(entry.second, own_, names_);
    compile(entry.second);
  }
}

const Definition& Catalogue::find(std::string_view name) const {
  const std::string key = folded(name);
  if (own_.contains(key)) return own_.at(key);
  if (is_builtin(key)) return builtin_definition(key);
  const std::string suggestion = suggest_scheme(name, names_);
  throw InputError(
      fmt::format("unknown scheme '{}'{}", name,
                  suggestion.empty() ? "; `depthscope schemes` lists them" : suggestion));
}

std::shared_ptr<const Scheme> builtin(std::string_view name, const Replacements& replacements) {
  const Catalogue catalogue;
  return compile(catalogue.find(name), replacements);
}

}  // namespace depthscope::scheme
