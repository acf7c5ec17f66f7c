// Schemes by name: the built-in ones and a study's own.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "scheme/definition.hpp"
#include "scheme/scheme.hpp"

namespace depthscope::scheme {

// The four core schemes, then the rest by name.
const std::vector<std::string>& builtin_names();
// Those that also find this built-in scheme.
std::vector<std::string> other_names(std::string_view name);
bool is_builtin(std::string_view name);

class Catalogue {
 public:
  // The built-in schemes and `own`. Throws InputError for a name that is taken, an unknown or
  // circular base, or a bad formula.
  explicit Catalogue(const std::vector<Definition>& own = {});

  // Built-in names first.
  const std::vector<std::string>& names() const { return names_; }
  // Whether the study defines it. Its own shadows a built-in scheme of that name.
  bool is_own(const std::string& name) const { return own_.contains(name); }
  // With its base resolved. `name` is folded first. Throws InputError, with a suggestion.
  const Definition& find(std::string_view name) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, Definition> own_;
};

// --set: a constant's name (a key of Definition::let) to a number, a formula or "default".
using Replacements = std::map<std::string, std::string>;

// Replacements for constants that the definition lacks are ignored. Throws InputError with the
// key, a caret and the cause. Takes some tens of microseconds.
std::shared_ptr<const Scheme> compile(const Definition& definition,
                                      const Replacements& replacements = {});

std::shared_ptr<const Scheme> builtin(std::string_view name, const Replacements& replacements = {});

}  // namespace depthscope::scheme
