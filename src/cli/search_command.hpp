#pragma once

#include <string>
#include <vector>

namespace depthscope::cli {

int search_command(const std::vector<std::string>& args);

}  // namespace depthscope::cli
