// A run's name stands for its options, whose meaning a later version may correct. A stored run that
// meant something else is neither taken as complete nor continued.
#pragma once

#include "options/run_spec.hpp"
#include "store/reader.hpp"

namespace depthscope::runs {

// A sentence that names the run file or checkpoint and what has been corrected; empty if nothing.
std::string corrected_since(const store::Reader& file, const options::RunSpec& run);

}  // namespace depthscope::runs
