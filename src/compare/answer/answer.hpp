// The conclusions of a comparison. `run`, `compare` and the report all open with them.
#pragma once

#include "compare/answer/series.hpp"
#include "compare/tables/tables.hpp"
#include "render/sheet.hpp"

namespace depthscope::compare {

using render::Finding;
using Findings = std::vector<Finding>;

// What the findings are drawn from.
struct Evidence {
  const std::vector<Group>& groups;
  const std::map<std::string, Table>& tables;
  const Pairs& pairs;
  std::string against;
  const std::vector<Branching>& branchings;
  std::vector<Series> series = series_of(groups);
};

Findings answer(const Evidence& study);

// Its parts, from failures.cpp, branches.cpp, losses.cpp and gains.cpp.
void add_failures(const Evidence& study, Findings& findings);
void add_branches(const Evidence& study, Findings& findings);
void add_what_trains(const Evidence& study, Findings& findings);
void add_baseline_differences(const Evidence& study, Findings& findings);
void add_gains(const Evidence& study, Findings& findings);
void add_trends(const Evidence& study, Findings& findings);

// The models, data and training of the study, in words. From set_up.cpp.
render::Statements set_up(const std::vector<Group>& groups);

}  // namespace depthscope::compare
