// The thresholds that a run passed, as measured. docs/reference/diagnosis.md lists them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/quantity.hpp"

namespace depthscope::report {

struct Event {
  std::string kind;  // the same for the same threshold in any run
  std::string text;  // with its place and step
};

struct Evidence {
  std::vector<Event> events;  // in the order of the steps
  std::string non_finite;     // the first such value, if there is one
  std::string course;         // what the loss did

  // The first event whose kind is not among the `harmless`, and the first non-finite value.
  std::string headline(const std::set<std::string>& harmless) const;
  std::string all() const;
};

Evidence gather_evidence(const Recording& recording, const std::vector<double>& loss,
                         const std::vector<int64_t>& spikes);

}  // namespace depthscope::report
