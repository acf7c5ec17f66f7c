// The attributes in which a run file states its resolved setting, so that a reader need not know
// the defaults or the schemes of the version that wrote it.
#pragma once

#include "options/run_spec.hpp"

namespace depthscope::options {

// `setting`, `chosen`, `alterations`, `second_stream` and `misses_head`.
std::map<std::string, Value> statement(const Resolved& run, const scheme::Definition& definition,
                                       const scheme::Scheme& compiled);

// Every option and constant that has an effect.
Choices setting_in(const Resolved& run, const scheme::Definition& definition);

}  // namespace depthscope::options
