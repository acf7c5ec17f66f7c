// One bad file must not keep the others from being reported.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace depthscope::runs {

// Calls `read` for each file. Returns a line for each for which that threw an InputError, which
// says what to do about it. If that is every file, throws an InputError of those lines.
std::vector<std::string> read_each(const std::vector<std::filesystem::path>& files,
                                   const std::function<void(const std::filesystem::path&)>& read);

}  // namespace depthscope::runs
