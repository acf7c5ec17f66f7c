// Branches stand beside their parents, and take no part in the comparison of the other runs.
#pragma once

#include "compare/grouping.hpp"

namespace depthscope::compare {

struct Branching {
  const Group* parent_group;  // null, as `parent` is, if that run is not among the files
  const RunSummary* parent;
  std::string parent_run;  // its name
  struct Branch {
    const Group* group;
    const RunSummary* run;
  };
  std::vector<Branch> branches;
};

// Appends a group for each setting of the branches, named by its changes.
void add_branch_groups(std::vector<Group>& groups, std::span<const RunSummary> branches);

std::vector<Branching> branchings_of(const std::vector<Group>& groups);

// A branch's label, or else its flags.
std::string changes_of(const RunSummary& branch);
std::string parent_name(const Branching& from);  // for a sentence
// 1 or 0, or none if the parent has not failed or the branch leaves that open. A shorter branch may
// only have stopped before the failure.
double is_rescued(const Branching& from, const RunSummary& branch);

}  // namespace depthscope::compare
