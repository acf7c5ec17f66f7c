#include "options/stored_definition.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "options/architecture.hpp"

namespace depthscope::options {
namespace {

std::string without_constants(scheme::Definition definition) {
  definition.let.clear();
  return scheme::fingerprint(definition);
}

}  // namespace

scheme::Definition stored_definition(const std::string& toml, const std::string& file) {
  std::vector<scheme::Definition> found =
      scheme::parse_definitions(toml, fmt::format("'{}' is damaged: definition", file));
  if (found.size() != 1) throw InputError(fmt::format("'{}' is damaged: it has no scheme", file));
  return std::move(found.front());
}

bool is_as_built_in(const scheme::Definition& definition) {
  return scheme::is_builtin(definition.name) &&
         scheme::fingerprint(definition) ==
             scheme::fingerprint(scheme::Catalogue().find(definition.name));
}

bool is_outdated(const scheme::Definition& stored, const Choices& choices,
                 const RunOptions& options) {
  if (!scheme::is_builtin(stored.name) || is_as_built_in(stored)) return false;
  const scheme::Catalogue catalogue;
  const scheme::Definition& current = catalogue.find(stored.name);
  if (without_constants(stored) != without_constants(current)) return true;
  const scheme::Replacements replacements = replacements_in(choices);
  return !scheme::compile(stored, replacements)
              ->has_constants_of(*scheme::compile(current, replacements), context_of(options));
}

}  // namespace depthscope::options
