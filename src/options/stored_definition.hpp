// A run's name has a built-in scheme's name, not its formulas, which a later version may correct.
// So a file's attribute `definition` is held against the catalogue.
#pragma once

#include <string>

#include "options/run_spec.hpp"

namespace depthscope::options {

// The attribute `definition` of `file`. Throws an InputError unless it is one definition.
scheme::Definition stored_definition(const std::string& toml, const std::string& file);

// Whether a built-in scheme has this name and these formulas.
bool is_as_built_in(const scheme::Definition& definition);

// Whether `stored` is a built-in scheme that now computes something else in this run. `choices`
// holds the run's constants.
bool is_outdated(const scheme::Definition& stored, const Choices& choices,
                 const RunOptions& options);

}  // namespace depthscope::options
