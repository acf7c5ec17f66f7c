// Writing a run's two files, and reading its checkpoint.
#pragma once

#include "study/settings.hpp"

namespace depthscope::study {

// A `kept` checkpoint outlasts its run.
void write_checkpoint(const std::filesystem::path& path, const options::RunSpec& spec,
                      const train::Run& run, const std::string& isa, bool kept,
                      const Settings& settings);
void write_run_file(const options::RunSpec& spec, const train::Run& run, const std::string& status,
                    const Settings& settings);

// Throws an InputError unless it is a state of this run, or of one with other --steps.
store::Reader open_checkpoint(const std::filesystem::path& path, const options::RunSpec& spec);

}  // namespace depthscope::study
