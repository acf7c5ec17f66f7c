#pragma once

#include <map>
#include <string>

#include "store/reader.hpp"

namespace depthscope::report {

// The attribute `given`: each option that was given, or "set.NAME", and its canonical value.
std::map<std::string, std::string> read_given(const store::Reader& file);
// The attribute `derived`: the defaults that the run's files gave it. Older files have none.
std::map<std::string, std::string> read_derived(const store::Reader& file);

}  // namespace depthscope::report
