// From a study to its runs.
#pragma once

#include <string>
#include <vector>

#include "options/run_spec.hpp"
#include "options/study.hpp"

namespace depthscope::options {

inline constexpr size_t kMaxRuns = 100'000;

struct Grid {
  std::vector<RunSpec> runs;       // each once, variant by variant, the seed varying fastest
  std::vector<RunSpec> repeats;    // those that a later label asks for again
  std::vector<std::string> notes;  // for the user: options without effect, …
};

// The union of the variants' products. Throws an InputError for any run that cannot be.
Grid expand(const Study& study);

}  // namespace depthscope::options
