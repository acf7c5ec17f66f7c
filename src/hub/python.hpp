// The way into the Python package, which draws, downloads and tokenises.
#pragma once

#include <string>
#include <vector>

namespace depthscope::hub {

// Replaces this process with depthscope.report.command, or throws.
[[noreturn]] void become_plot(const std::vector<std::string>& arguments);

// Runs depthscope.inputs.helper, and returns what it printed. If it fails, that is the cause, in an
// InputError that starts with `origin`.
std::string ask_python(const std::string& origin, const std::vector<std::string>& arguments);

}  // namespace depthscope::hub
