// Finds runs that have different names and the same results, such as those of a scheme without a
// norm under two values of --norm. Their names are frozen, so each is run, and the user is told.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "options/run_spec.hpp"

namespace depthscope::options {

class EqualRuns {
 public:
  // Takes note of the last of `runs`, which `last` is resolved from.
  void add(const Resolved& last, const std::vector<RunSpec>& runs);

  // One for each option that made no difference between some runs.
  std::vector<std::string> notes() const;

 private:
  std::unordered_map<std::string, size_t> firsts_;  // by the digest of what the results depend on
  std::map<std::string, std::string> notes_;        // by option
};

}  // namespace depthscope::options
