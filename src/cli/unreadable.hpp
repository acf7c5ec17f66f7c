// What a command says about the run files that it had to leave out.
#pragma once

#include <iostream>
#include <string>
#include <vector>

namespace depthscope::cli {

// Returns the command's exit code.
inline int report_unreadable(const std::vector<std::string>& problems) {
  std::cout.flush();  // so that on a terminal these come last
  for (const std::string& problem : problems) std::cerr << "depthscope: " << problem << "\n";
  return problems.empty() ? 0 : 1;
}

}  // namespace depthscope::cli
