// What a reader of any table must know about the runs behind it.
#pragma once

#include "compare/run_summary.hpp"

namespace depthscope::compare {

// Each is one or two sentences.
std::vector<std::string> caveats_of(const std::vector<RunSummary>& runs);

}  // namespace depthscope::compare
